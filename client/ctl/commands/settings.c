/* `settings` shows each value beside the file's, and says what a reload would do. */
#include "client/ctl/cli/command.h"
#include "client/ctl/output/field.h"
#include "client/ctl/output/table.h"

static struct strbuf remarks(const json_t *setting)
{
    struct strbuf line = {""};
    if (field_has(setting, "file_value"))
        strbuf_add(&line, ", ", "differs from the file: a reload sets %s",
                   field_text(setting, "file_value"));
    else if (!field_true(setting, "given"))
        strbuf_add(&line, ", ", "default");
    if (field_true(setting, "fixed"))
        strbuf_add(&line, ", ", "fixed");
    return line;
}

/* Returns how many of its settings differ from the file. */
static size_t print_section(const json_t *section, bool with_defaults)
{
    size_t differing = 0;
    struct table *table = table_new(stdout, 2, "||");
    field_for_each(setting, section, "settings") {
        differing += field_has(setting, "file_value");
        if (!with_defaults && !field_true(setting, "given") && !field_has(setting, "file_value"))
            continue;
        table_text(table, field_text(setting, "key"));
        table_text(table, field_text(setting, "value"));
        table_text(table, remarks(setting).text);
    }
    table_finish(table);
    print_newline(stdout);
    return differing;
}

static size_t print_pool(const json_t *pool, bool with_defaults)
{
    print_line(stdout, "[pool %s]%s%s", field_text(pool, "name"),
               field_is(pool, "origin", "file") ? ""
                                                : "  not in the file: a reload leaves it alone",
               field_true(pool, "ephemeral") ? "; it goes with its last user" : "");
    return print_section(pool, with_defaults);
}

static void show(const struct invocation *call, const json_t *result)
{
    bool one_pool = invocation_has(call, "POOL");
    size_t differing = 0;
    if (!one_pool) {
        print_line(stdout, "[daemon]");
        differing += print_section(json_object_get(result, "daemon"), true);
    }
    field_for_each(pool, result, "pools")
        differing += print_pool(pool, one_pool);

    const char *file = field_text_or(result, "file", "the built-in config");
    if (differing > 0)
        print_line(stdout, "%zu %s from %s as last read. On a reload the file wins.", differing,
                   differing == 1 ? "value differs" : "values differ", file);
    else if (!one_pool || field_is(field_item(result, "pools", 0), "origin", "file"))
        print_line(stdout, "No value differs from %s as last read.", file);
    print_line(stdout, "A fixed value lasts for the pool's life.%s",
               one_pool ? "" : " Name a pool to see its defaults too.");
}

const struct command settings_command = {
    .name = "settings",
    .summary = "Show the settings in force, and which differ from the config file",
    .details =
        "On a reload the file wins: whatever \"poolctl set\" changed goes back. Pools made at\n"
        "run time are left alone. A fixed value cannot change during a pool's life.",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool",
                    .help = "only this pool, with its defaults"}},
    .examples = {{"settings", "what would a reload undo?"},
                 {"settings frames", "every key of one pool"}},
    .method = "settings",
    .show = show,
};
