/* `stats` shows each pool's size and use. */
#include "client/ctl/cli/command.h"
#include "client/ctl/output/table.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/event.h"
#include "client/ctl/reports/pools.h"

static struct strbuf mode_of(const json_t *pool)
{
    return strbuf_of("%s%s%s%s%s", field_text(pool, "mode"),
                     field_is(pool, "audit", "strict") ? ",strict" : "",
                     field_true(pool, "ephemeral") ? ",ephemeral" : "",
                     field_int(pool, "pins") > 0 ? ",pinned" : "",
                     field_true(pool, "draining") ? ",draining" : "");
}

static void print_pools(const json_t *result)
{
    struct table *table = table_new(stdout, 0,
                                    "POOL|MODE|>SLOT SIZE|>SLOTS|>MAX|>IN USE|>IDLE|>PEAK|>MEMORY|"
                                    ">CLIENTS|>WAITING|>ACQUIRES|>GROWTHS|>FAILURES");
    field_for_each(pool, result, "pools") {
        table_text(table, field_text(pool, "name"));
        table_text(table, mode_of(pool).text);
        table_text(table, field_size(pool, "slot_size").text);
        table_numbers(table, pool, "slots", "max_slots", "in_use", "idle", "peak", NULL);
        table_text(table, field_size(pool, "committed_bytes").text);
        table_numbers(table, pool, "clients", "waiters", "acquires", "growths", "failures", NULL);
    }
    table_finish(table);
}

static void print_daemon(const json_t *result)
{
    const json_t *daemon = json_object_get(result, "daemon");
    print_line(stdout, "%s", stats_describe_daemon(result).text);
    struct strbuf events = event_counts(json_object_get(result, "events"));
    if (*events.text)
        print_line(stdout, "Events: %s (see \"poolctl audit\")", events.text);
    if (field_int(daemon, "audit_log_dropped") > 0)
        print_line(stdout, "Dropped from the audit log: %s",
                   field_count(daemon, "audit_log_dropped", "event").text);
    if (field_int(daemon, "log_dropped") > 0)
        print_line(stdout, "Dropped from the daemon's log: %s",
                   field_count(daemon, "log_dropped", "line").text);
}

static void show(const struct invocation *call, const json_t *result)
{
    if (field_length(result, "pools") > 0)
        print_pools(result);
    else
        print_line(stdout, "No pools.");
    print_newline(stdout);
    if (field_length(result, "templates") > 0) {
        templates_print(result);
        print_newline(stdout);
    }
    if (invocation_has(call, "POOL"))
        stats_describe_pool(field_item(result, "pools", 0));
    else
        print_daemon(result);
}

const struct command stats_command = {
    .name = "stats",
    .summary = "Show each pool's size and use",
    .parameters = {{"POOL", VALUE_TEXT, .key = "pool", .help = "only this pool, in more detail"}},
    .examples = {{"stats", "how full is each pool?"},
                 {"stats frames --json", "one pool, for a script"}},
    .method = "stats",
    .show = show,
};
