/* `create` makes a pool at run time. */
#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"

static void show(const struct invocation *call, const json_t *result)
{
    const char *name = field_text(result, "pool");
    if (!field_true(result, "created"))
        print_line(stdout, "Pool \"%s\" exists already, with those settings.", name);
    else if (invocation_has(call, "--ephemeral"))
        print_line(stdout, "Created pool \"%s\". It goes with its last user.", name);
    else
        print_line(stdout,
                   "Created pool \"%s\". It lasts until it is destroyed or the service stops.",
                   name);
}

const struct command create_command = {
    .name = "create",
    .summary = "Make a pool",
    .details =
        "It needs slot_size, and slots or max_slots. If the pool exists, that is fine unless it\n"
        "differs in a key that is given. The config file is not written.",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .required = true, .help = "its name"},
                   {"KEY=VALUE", VALUE_SETTINGS, .key = "settings", .required = true,
                    .help = "as in a [pool] section, such as slot_size=4K slots=16"},
                   {"--ephemeral", VALUE_FLAG, .key = "ephemeral",
                    .help = "the pool goes with its last user"}},
    .examples = {{"create tiles slot_size=64K slots=16", "a pool of fixed size"},
                 {"create scratch slot_size=1M max_slots=64 --ephemeral", "for one job"}},
    .method = "create",
    .slow = true,
    .commits = true,
    .show = show,
};
