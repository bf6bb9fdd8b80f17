#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"
#include "client/ctl/requests/daemon.h"

static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    const char *pool = invocation_value(call, "POOL")->text;
    char *text = NULL;
    int error = poold_request_run(client, invocation_request(call), -1, &text);
    int status = daemon_parse_reply(error, text, result);
    if (error == POOLD_E_BUSY && invocation_value(call, "--drain")->given)
        print_line(stderr, "Nothing was destroyed.");
    else if (error == POOLD_E_BUSY && invocation_value(call, "--force")->given)
        print_line(stderr, "Stop the clients that have it open: %s",
                   invocation_hint(call, "clients").text);
    else if (error == POOLD_E_BUSY)
        print_line(stderr, "To refuse new acquires and wait: %s",
                   invocation_hint(call, "destroy %s --drain", pool ? pool : "--all").text);
    return status;
}

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    for (size_t i = 0; i < field_length(result, "destroyed"); i++)
        print_line(stdout, "Destroyed pool \"%s\".",
                   json_string_value(field_item(result, "destroyed", i)));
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
    .gather = gather,
    .show = show,
};
