#include <inttypes.h>
#include <limits.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

#define DEFAULT_WAIT "30s"

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    print_line(stdout, "poold %s (pid %" PRId64 "), protocol %" PRId64 ", up %s",
               field_text(result, "daemon_version"), field_int(result, "pid"),
               field_int(result, "protocol"), units_age(field_int(result, "uptime_ms")).text);
}

static int run(const struct invocation *call)
{
    int64_t wait_ms = invocation_value(call, "--wait")->number;
    DAEMON_CONNECTION client = NULL;
    int status = daemon_connect(call->socket, wait_ms > INT_MAX ? -1 : (int)wait_ms, &client);
    return status == STATUS_OK ? command_report_to(call, client) : status;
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
