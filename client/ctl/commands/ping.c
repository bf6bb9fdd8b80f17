/* `ping` shows whether the daemon answers, and can wait until it does. */
#include <inttypes.h>
#include <limits.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"

#define DEFAULT_WAIT "30s"

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    print_line(stdout, "poold %s (pid %" PRId64 "), protocol %" PRId64 ", up %s",
               field_text(result, "daemon_version"), field_int(result, "pid"),
               field_int(result, "protocol"), field_age(result, "uptime_ms").text);
}

static int run(const struct invocation *call)
{
    int64_t wait_ms = invocation_value(call, "--wait")->number;
    return command_report(call, wait_ms > INT_MAX ? -1 : (int)wait_ms);
}

const struct command ping_command = {
    .name = "ping",
    .summary = "See whether the daemon answers",
    .details = "Exits 3 if it does not.",
    .parameters = {{"--wait", VALUE_DURATION, "DURATION", .implied = DEFAULT_WAIT,
                    .help = "wait for it to come up; " DEFAULT_WAIT " unless given"}},
    .examples = {{"ping --wait", "hold a script until the daemon is ready"},
                 {"ping --wait=2m", "allow for big pools"}},
    .method = "ping",
    .show = show,
    .run = run,
};
