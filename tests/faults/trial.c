#include "tests/faults/trial.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define CONFIG                                                                                 \
    "[daemon]\naudit_log = audit.jsonl\n"                                                      \
    "[pool direct]\nslot_size = 4K\nslots = 1\nmax_slots = 8\nalign = 64K\n"                   \
    "[pool brokered]\nslot_size = 4K\nslots = 1\nmax_slots = 8\nmode = brokered\nlock = yes\n" \
    "[template blank]\npool = direct\nfile = blank\n"                                          \
    "[channel listed]\ndepth = 2\n"

static const char *plan_path(const struct daemon *daemon)
{
    return text_of("%s/plan", daemon->folder);
}

struct daemon *faulty_daemon_new(struct fault_plan **plan)
{
    struct daemon *daemon = daemon_new(CONFIG);
    scratch_write(daemon->folder, "blank", "bytes");
    daemon->binary = build_path("tests/faulty-poold");
    require(*plan = fault_plan_map(plan_path(daemon)));
    return daemon;
}

void faulty_daemon_prepare(struct child *parent, void *daemon)
{
    (void)parent;
    setenv("POOLD_FAULT_PLAN", plan_path(daemon), true);
}

bool trial_next(struct trials *trials)
{
    long stride = getenv("POOLD_TORTURE") || !trials->stride ? 1 : trials->stride;
    if (trials->point && !trials->plan->error) {
        if (trials->is_persistent) {
            print_message("%u faults gave an error, and %u did no harm\n", trials->failures,
                          trials->tolerated);
            assert_true(trials->failures > 0);
            return false;
        }
        trials->is_persistent = true;
        trials->point = 0;
    }
    trials->point += trials->point ? stride : 1;
    return true;
}

void trial_arm(struct trials *trials)
{
    trials->plan->countdown = trials->point;
    trials->plan->is_persistent = trials->is_persistent;
    trials->plan->error = 0;
    trials->plan->is_armed = true;
}

void trial_disarm(struct trials *trials)
{
    trials->plan->is_armed = false;
}

static bool is_explained(const struct trials *trials, const char *text)
{
    int error = trials->plan->error;
    return strstr(text, strerror(error)) || (error == EMFILE && strstr(text, "file descriptors")) ||
           (error == ENOMEM && (strstr(text, "out of memory") || strstr(text, "no memory") ||
                                strstr(text, "not enough memory")));
}

void trial_check_result(struct trials *trials, const char *error_text)
{
    const struct fault_plan *plan = trials->plan;
    if (getenv("POOLD_FAULT_LOG") && plan->error)
        print_message("%ld%s %s: %s\n", trials->point, trials->is_persistent ? "+" : "", plan->call,
                      error_text ? error_text : "no harm");
    if (error_text && !plan->error)
        FAIL("it failed with no fault: %s", error_text);
    if (error_text && !is_explained(trials, error_text))
        FAIL("at point %ld, %s() failed with \"%s\", but all that was said is: %s", trials->point,
             plan->call, strerror(plan->error), error_text);
    trials->failures += !!error_text;
    trials->tolerated += !error_text && plan->error;
}
