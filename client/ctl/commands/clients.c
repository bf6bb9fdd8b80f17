/* `clients` lists the connected and the lingering clients. */
#include "client/ctl/cli/command.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"

static struct strbuf open_pools(const json_t *client)
{
    struct strbuf names = {""};
    size_t count = (size_t)field_int(client, "pool_count");
    size_t shown = count > 5 ? 4 : count;
    for (size_t i = 0; i < shown; i++) {
        const char *name = json_string_value(field_item(client, "pools", i));
        strbuf_add(&names, ",", "%s", name ? name : "?");
    }
    if (shown < count)
        strbuf_add(&names, " ", "and %zu more", count - shown);
    return count > 0 ? names : strbuf_of("-");
}

static void show(const struct invocation *call, const json_t *result)
{
    (void)call;
    if (field_length(result, "clients") == 0) {
        print_line(stdout, "No clients.");
        return;
    }
    struct table *table =
        table_new(stdout, 0, ">ID|NAME|>PID|>UID|>HELD|>SIZE|>AGE|STATE|POOLS|UNIT");
    field_for_each(client, result, "clients") {
        table_number(table, field_int(client, "id"));
        table_text(table, field_text(client, "name"));
        actor_pid_cell(table, client);
        table_numbers(table, client, "uid", "held", NULL);
        table_text(table, field_size(client, "held_bytes").text);
        table_text(table, field_age(client, "connected_ms").text);
        table_text(table, field_text(client, "state"));
        table_text(table, open_pools(client).text);
        table_text(table, field_text_or(client, "unit", "-"));
    }
    table_finish(table);
}

const struct command clients_command = {
    .name = "clients",
    .summary = "List the clients and what each holds",
    .details = "A client is \"lingering\" when its connection has ended but it may still map a\n"
               "pool. It keeps its slots until it no longer does.",
    .examples = {{"clients", "who is connected?"}},
    .method = "clients",
    .show = show,
};
