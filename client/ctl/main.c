/* poolctl: reports and administration, through libpoolclient's public interface alone.
 * command.h is the place to start reading. */
#include <errno.h>
#include <string.h>

#include "client/ctl/cli/arguments.h"
#include "client/ctl/cli/help.h"
#include "client/ctl/output/print.h"
#include "client/ctl/symbols/symbols.h"

static int dispatch(const struct invocation *call)
{
    if (call->version) {
        text_line(stdout, "poolctl %s", poold_version());
        return STATUS_OK;
    }
    if (!call->command) {
        help_tool(call->help ? stdout : stderr);
        return call->help ? STATUS_OK : STATUS_USAGE;
    }
    if (call->help) {
        help_command(stdout, call->command);
        return STATUS_OK;
    }
    return call->command->run ? call->command->run(call) : command_report(call);
}

int main(int argc, char **argv)
{
    (void)argc;
    text_init();
    struct invocation call = {0};
    if (!arguments_parse(argv, &call)) {
        help_hint(call.command);
        return STATUS_USAGE;
    }
    int status = dispatch(&call);
    int error = fflush(stdout) == 0 ? 0 : errno;
    if (ferror(stdout)) {
        text_complain("cannot write the output%s%s", error ? ": " : "",
                      error ? strerror(error) : "");
        status = status == STATUS_OK ? STATUS_FINDINGS : status;
    }
    symbols_release();
    return status;
}
