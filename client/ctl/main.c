/* poolctl reports on a daemon and manages it, through libpoolclient's public interface alone.
 * cli/command.h is the place to start reading. */
#include <errno.h>
#include <string.h>

#include "client/ctl/cli/arguments.h"
#include "client/ctl/cli/help.h"
#include "client/ctl/requests/daemon.h"
#include "proto/base/streams.h"

/* The help lists the commands in this order. */
#define COMMANDS(X) \
    X(stats)        \
    X(top)          \
    X(metrics)      \
    X(clients)      \
    X(why)          \
    X(leaks)        \
    X(audit)        \
    X(slots)        \
    X(inspect)      \
    X(channels)     \
    X(check)        \
    X(advise)       \
    X(settings)     \
    X(set)          \
    X(reload)       \
    X(prewarm)      \
    X(shrink)       \
    X(create)       \
    X(destroy)      \
    X(reclaim)      \
    X(templates)    \
    X(put)          \
    X(get)          \
    X(send)         \
    X(recv)         \
    X(call)         \
    X(watch)        \
    X(record)       \
    X(replay)       \
    X(ping)         \
    X(local)        \
    X(run)

#define COMMAND_DECLARE(name) extern const struct command name##_command;
#define COMMAND_ENTRY(name) &name##_command,
COMMANDS(COMMAND_DECLARE)
static const struct command *const commands[] = {COMMANDS(COMMAND_ENTRY) NULL};

static int dispatch(const struct invocation *call)
{
    if (call->version) {
        print_line(stdout, "poolctl %s", poold_version());
        return STATUS_OK;
    }
    if (!call->command) {
        help_tool(call->help ? stdout : stderr, commands);
        return call->help ? STATUS_OK : STATUS_USAGE;
    }
    if (call->help) {
        help_command(stdout, call->command);
        return STATUS_OK;
    }
    if (call->command->run)
        return call->command->run(call);
    return command_report(call, 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    if (!streams_reserve()) {
        perror("poolctl: cannot stand in for a closed standard stream");
        return STATUS_FINDINGS;
    }
    print_init();
    struct invocation call = {0};
    if (!arguments_parse(commands, argv, &call)) {
        help_hint(call.command);
        return STATUS_USAGE;
    }
    int status = dispatch(&call);
    int error = fflush(stdout) == 0 ? 0 : errno;
    if (ferror(stdout)) {
        print_error("cannot write the output%s%s", error ? ": " : "", error ? strerror(error) : "");
        status = status == STATUS_OK ? STATUS_FINDINGS : status;
    }
    return status;
}
