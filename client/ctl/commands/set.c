/* `set` and `reload` read the settings before and after, and so report what really changed,
 * derived values included. */
#include "client/ctl/cli/command.h"
#include "client/ctl/output/table.h"
#include "client/ctl/output/units.h"
#include "client/ctl/requests/daemon.h"

static void compare_section(json_t *changes, const json_t *before, const json_t *after)
{
    field_for_each(now, after, "settings") {
        const json_t *old = field_find(before, "settings", "key", field_text(now, "key"));
        if (!old || field_is(old, "value", field_text(now, "value")))
            continue;
        json_array_append_new(
            changes,
            allocated(json_pack("{s:s?, s:s, s:s, s:s, s:s*}", "pool",
                                field_text_or(after, "name", NULL), "key", field_text(now, "key"),
                                "from", field_text(old, "value"), "to", field_text(now, "value"),
                                "file_value", field_text_or(now, "file_value", NULL))));
    }
}

static void compare(json_t *result, const json_t *before, const json_t *after)
{
    json_t *changes = allocated(json_array());
    json_t *added = allocated(json_array());
    compare_section(changes, json_object_get(before, "daemon"), json_object_get(after, "daemon"));
    field_for_each(pool, after, "pools") {
        const json_t *old = field_find(before, "pools", "name", field_text(pool, "name"));
        if (old)
            compare_section(changes, old, pool);
        else if (field_is(pool, "origin", "file"))
            json_array_append(added, json_object_get(pool, "name"));
    }
    json_object_set(result, "file", json_object_get(after, "file"));
    json_object_set_new(result, "changes", changes);
    json_object_set_new(result, "added", added);
}

static int gather(const struct invocation *call, poold_client *client, json_t **result)
{
    const char *pool = invocation_pool(call);
    json_auto_t *before = NULL;
    json_auto_t *after = NULL;
    int status = daemon_ask_about(client, "settings", pool, &before);
    if (status == STATUS_OK)
        status = invocation_ask(call, client, result);
    if (status == STATUS_OK)
        status = daemon_ask_about(client, "settings", pool, &after);
    if (status == STATUS_OK)
        compare(*result, before, after);
    return status;
}

static void print_changes(const json_t *result)
{
    struct table *table = table_new(stdout, 0, "|||");
    field_for_each(change, result, "changes") {
        table_cell(table, "[%s%s]", field_has(change, "pool") ? "pool " : "daemon",
                   field_text(change, "pool"));
        table_text(table, field_text(change, "key"));
        table_cell(table, "%s -> %s", field_text(change, "from"), field_text(change, "to"));
        if (field_has(change, "file_value"))
            table_cell(table, "until a reload: the file has %s", field_text(change, "file_value"));
        else
            table_text(table, "");
    }
    table_finish(table);
}

static void show_set(const struct invocation *call, const json_t *result)
{
    (void)call;
    print_changes(result);
    if (field_length(result, "changes") == 0)
        print_line(stdout, "No setting changed: those were the values already.");
    if (field_int(result, "changed") > 0)
        print_line(stdout, "Pool \"%s\" now has %s (%s).", field_text(result, "pool"),
                   field_count(result, "slots", "slot").text,
                   field_size(result, "committed_bytes").text);
}

static void show_reload(const struct invocation *call, const json_t *result)
{
    (void)call;
    bool same = field_length(result, "changes") + field_length(result, "added") == 0;
    print_line(stdout, "Reloaded %s%s.", field_text_or(result, "file", "the built-in config"),
               same ? "; no pool's setting changed" : "");
    print_changes(result);
    field_for_each(name, result, "added")
        print_line(stdout, "[pool %s] is new", json_string_value(name));
}

const struct command set_command = {
    .name = "set",
    .summary = "Change settings of a pool or of the daemon",
    .details =
        "Keys and values are those of the config file. Either all are set, or none. The file\n"
        "is not written, so a reload or a cold start goes back to it.",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .unless = "--daemon",
                    .help = "the pool to change"},
                   {"--daemon", VALUE_FLAG, .help = "change the [daemon] section instead"},
                   {"KEY=VALUE", VALUE_SETTINGS, .key = "settings", .required = true,
                    .help = "such as max_slots=64; \"poolctl settings POOL\" lists the keys"}},
    .examples = {{"set frames max_slots=64", "let it grow further"},
                 {"set frames max_idle=8 idle_timeout=30s", "give memory back when it is quiet"},
                 {"set --daemon memory_budget=2G", "more room for all pools"}},
    .method = "set",
    .slow = true,
    .commits = true,
    .gather = gather,
    .show = show_set,
};

const struct command reload_command = {
    .name = "reload",
    .summary = "Read the config file again, and show what changed",
    .details =
        "The file wins over \"poolctl set\", and pools made at run time are left alone. A bad\n"
        "file changes nothing. SIGHUP does the same, but cannot tell you the outcome.",
    .examples = {{"reload", "after editing the config file"}},
    .method = "reload",
    .slow = true,
    .gather = gather,
    .show = show_reload,
};
