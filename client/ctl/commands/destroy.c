/* `destroy` removes a pool, and says what to do if it is in use. */
#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"

static void explain_busy(const struct invocation *call)
{
    const char *pool = invocation_value(call, "POOL")->text;
    if (invocation_has(call, "--drain"))
        print_line(stderr, "Nothing was destroyed.");
    else if (invocation_has(call, "--force"))
        print_line(stderr, "Stop the clients that have it open: %s",
                   invocation_hint(call, "clients").text);
    else
        print_line(stderr, "To refuse new acquires and wait: %s",
                   invocation_hint(call, "destroy %s --drain", pool ? pool : "--all").text);
}

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    field_for_each(name, result, "destroyed")
        print_line(stdout, "Destroyed pool \"%s\".", json_string_value(name));
    if (field_length(result, "destroyed") == 0)
        print_line(stdout, "No pools.");
}

const struct command destroy_command = {
    .name = "destroy",
    .summary = "Remove a pool, or all of them",
    .details =
        "Refused while slots are in use, with their holders named. Ending poolctl calls a drain\n"
        "off. A pool that is in the config file comes back with the next reload.",
    .parameters =
        {{"POOL", VALUE_TEXT, .key = "pool", .unless = "--all", .help = "the pool to remove"},
         {"--all", VALUE_FLAG, .key = "all", .help = "every pool, or none if any is in use"},
         {"--drain", VALUE_FLAG, .key = "drain",
          .help = "refuse new acquires, and wait for the slots to come back"},
         {"--timeout", VALUE_TIMEOUT, "DURATION", .key = "timeout_ms", .needs = "--drain",
          .help = "give up the drain after this long; default: never"},
         {"--force", VALUE_FLAG, .key = "force", .excludes = "--drain",
          .help = "drop what is offered, queued or damaged; no client may have the pool open"}},
    .examples = {{"destroy tiles", "if nothing in it is held"},
                 {"destroy --all --drain --timeout 30s", "wind everything down"}},
    .method = "destroy",
    .slow = true,
    .explain_busy = explain_busy,
    .show = show,
};
