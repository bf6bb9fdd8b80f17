/* What `advise` and `why` propose, and that the commands they print do the job. */
#include <string.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/testing.h"

#define POOL "[pool frames]\nslot_size = 1M\n"

/* Runs the first command in the text that begins with `start`. */
static void follow(const struct daemon *daemon, const char *text, const char *start)
{
    assert_contains(text, start);
    const char *at = strstr(text, start) + strlen("poolctl ");
    char *line = text_of("%.*s", (int)strcspn(at, "#\n"), at);
    const char *words[8] = {0};
    for (size_t i = 0; i + 1 < COUNT_OF(words); i++)
        words[i] = strtok_r(line, " ", &line);
    ctl_output(program_finish(ctl_start(daemon, words)));
}

static struct ctl_holder exhaust(const struct daemon *daemon, size_t count)
{
    struct ctl_holder holder = ctl_hold(daemon, "camera", "frames", count);
    assert_error(poold_acquire(holder.pool, &holder.slots[count], 0), POOLD_E_EXHAUSTED);
    return holder;
}

static void advice_follows_the_peak(void **state)
{
    (void)state;
    static const struct {
        const char *settings;
        size_t peak;
        const char *basis;
        int slots, max_slots;
        const char *reason;
    } cases[] = {
        {"slots = 4", 0, "unused", 4, 4, "has seen no use"},
        {"slots = 16", 4, "measured", 5, 16, "saves at least 11 MiB"},
        {"slots = 1\nmax_slots = 10", 8, "measured", 10, 16, "7 growths"},
        {"slots = 4\nmax_slots = 8", 4, "measured", 4, 8, "keep slots 4, keep max_slots 8"},
        {"slots = 4", 4, "full", 4, 8, "some may have waited"},
        {"slots = 4\nreserve = 6", 4, "full", 4, 6, "above its fixed reserve of 6"},
        {"max_slots = unlimited\nreserve = 99", 4, "measured", 5, 99, "max_slots=unlimited"},
        {"slots = 4\n[daemon]\nmemory_budget = 6M", 4, "full", 4, 8, "memory_budget of 6 MiB"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct daemon *daemon = daemon_start(POOL "%s\n", cases[i].settings);
        struct ctl_holder holder = ctl_hold(daemon, "camera", "frames", cases[i].peak);
        assert_ok(poold_release_all(holder.client, NULL, NULL));
        json_t *advice = value_only(value_array(CTL_JSON(daemon, "advise", "frames"), "advice"));
        assert_text_at(advice, "basis", cases[i].basis);
        assert_int_at(advice, "proposed.slots", cases[i].slots);
        assert_int_at(advice, "proposed.max_slots", cases[i].max_slots);
        const char *text = CTL_TEXT(daemon, "advise");
        assert_contains(text, cases[i].reason);
        assert_contains(text, "may be too short");
        if (strstr(text, "poolctl set"))
            follow(daemon, text, "poolctl set");
        assert_int_equal(report_stat(daemon, "frames", "min_slots"), cases[i].slots);
        assert_int_equal(report_stat(daemon, "frames", "max_slots"), cases[i].max_slots);
        poold_disconnect(holder.client);
        daemon_stop(daemon);
    }
}

static void an_exhausted_pool_hides_its_peak(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(POOL "slots = 3\n");
    struct ctl_holder holder = exhaust(daemon, 3);
    assert_contains(CTL_TEXT(daemon, "advise"), "true peak is unknown: at least 3");
    assert_text_at(CTL_JSON(daemon, "advise"), "advice.0.command",
                   "poolctl set frames slots=3 max_slots=6");
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

static void why_lifts_the_limit_that_was_hit(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"slots = 2\nreserve = 3", "poolctl set frames max_slots=3 "},
        {"max_slots = 9\n[daemon]\nmemory_budget = 2M", "poolctl set --daemon memory_budget=4M "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct daemon *daemon = daemon_start(POOL "%s\n", cases[i][0]);
        struct ctl_holder holder = exhaust(daemon, 2);
        follow(daemon, CTL_TEXT(daemon, "why", "frames"), cases[i][1]);
        assert_ok(poold_acquire(holder.pool, &holder.slots[2], 0));
        poold_disconnect(holder.client);
        daemon_stop(daemon);
    }
}

static void why_knows_that_the_reserve_is_fixed(void **state)
{
    struct daemon *daemon = daemon_start(POOL "reserve = 2\n%s\n", (const char *)*state);
    struct ctl_holder holder = exhaust(daemon, 2);
    const char *text = CTL_TEXT(daemon, "why", "frames");
    assert_contains(text, "The reserve is fixed");
    assert_contains(text, "poolctl destroy frames --drain");
    assert_lacks(text, "poolctl set frames");
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

/* Huge pages are the memory that a machine can lack without being short of any. */
static void why_points_to_idle_memory_when_the_machine_has_none(void **state)
{
    (void)state;
    if (strcmp(scratch_read("/proc/sys/vm/nr_hugepages"), "0\n") != 0)
        skip();
    struct daemon *daemon = daemon_start(POOL "max_slots = 2\nhuge_pages = yes\n"
                                              "[pool spare]\nslot_size = 4K\nslots = 8\n");
    struct ctl_holder holder = exhaust(daemon, 0);
    const char *text = CTL_TEXT(daemon, "why", "frames");
    assert_contains(text, "Or free memory on the machine");
    follow(daemon, text, "poolctl shrink spare");
    assert_int_equal(report_stat(daemon, "spare", "slots"), 0);
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(advice_follows_the_peak),
        TEST(an_exhausted_pool_hides_its_peak),
        TEST(why_lifts_the_limit_that_was_hit),
        TEST(why_points_to_idle_memory_when_the_machine_has_none),
        TEST_WITH(why_knows_that_the_reserve_is_fixed, "max_slots = 2"),
        TEST_WITH(why_knows_that_the_reserve_is_fixed, "max_slots = unlimited"),
    };
    return RUN_TESTS(tests, argc, argv);
}
