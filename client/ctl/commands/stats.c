#include "client/ctl/commands/stats.h"

#include <inttypes.h>

#include "client/ctl/cli/command.h"
#include "client/ctl/commands/templates.h"
#include "client/ctl/output/field.h"
#include "client/ctl/output/table.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/event.h"

static struct phrase slots_by_state(const json_t *pool)
{
    struct phrase line = {""};
    json_t *states = json_object_get(pool, "states");
    for (void *at = json_object_iter(states); at; at = json_object_iter_next(states, at)) {
        const char *state = json_object_iter_key(at);
        if (field_int(states, state) > 0 && strcmp(state, "idle") != 0)
            phrase_add(&line, ", ", "%" PRId64 " %s", field_int(states, state), state);
    }
    phrase_add(&line, ", ", "%" PRId64 " idle", field_int(pool, "idle"));
    return line;
}

static struct phrase memory_of(const json_t *pool)
{
    struct phrase line =
        phrase_of("%s committed, %s of ledger", units_size(field_int(pool, "committed_bytes")).text,
                  units_size(field_int(pool, "ledger_bytes")).text);
    if (field_int(pool, "template_bytes") > 0)
        phrase_add(&line, ", ", "%s of templates",
                   units_size(field_int(pool, "template_bytes")).text);
    return line;
}

static struct phrase mode_of(const json_t *pool)
{
    return phrase_of("%s%s%s%s%s", field_text(pool, "mode"),
                     field_is(pool, "audit", "strict") ? ",strict" : "",
                     field_true(pool, "ephemeral") ? ",ephemeral" : "",
                     field_int(pool, "pins") > 0 ? ",pinned" : "",
                     field_true(pool, "draining") ? ",draining" : "");
}

void stats_describe_pool(const json_t *pool)
{
    struct table *table = table_new(stdout, 2, "|");
    table_text(table, "slots");
    table_cell(table, "%" PRId64 ", of %s each: %s (peak %" PRId64 ", at most %" PRId64 ")",
               field_int(pool, "slots"), units_size(field_int(pool, "slot_size")).text,
               slots_by_state(pool).text, field_int(pool, "peak"), field_int(pool, "max_slots"));
    if (field_int(pool, "references") > 0) {
        table_text(table, "readers");
        table_cell(table, "%s to shared slots",
                   units_count(field_int(pool, "references"), "reference").text);
    }
    table_text(table, "sizing");
    table_cell(table, "slots %" PRId64 ", grow_by %" PRId64 ", reserve %" PRId64,
               field_int(pool, "min_slots"), field_int(pool, "grow_by"),
               field_int(pool, "reserve"));
    table_text(table, "memory");
    table_text(table, memory_of(pool).text);
    table_text(table, "use");
    table_cell(table, "%s, %s, %s, %s", units_count(field_int(pool, "clients"), "client").text,
               units_count(field_int(pool, "acquires"), "acquire").text,
               units_count(field_int(pool, "failures"), "failure").text,
               units_count(field_int(pool, "growths"), "growth").text);
    struct phrase events = event_counts(json_object_get(pool, "events"));
    table_text(table, "events");
    table_text(table, *events.text ? events.text : "none");
    table_finish(table);
}

static void print_pools(const json_t *result)
{
    struct table *table = table_new(stdout, 0,
                                    "POOL|MODE|>SLOT SIZE|>SLOTS|>MAX|>IN USE|>IDLE|>PEAK|>MEMORY|"
                                    ">CLIENTS|>WAITING|>ACQUIRES|>GROWTHS|>FAILURES");
    for (size_t i = 0; i < field_length(result, "pools"); i++) {
        const json_t *pool = field_item(result, "pools", i);
        table_text(table, field_text(pool, "name"));
        table_text(table, mode_of(pool).text);
        table_text(table, units_size(field_int(pool, "slot_size")).text);
        table_number(table, field_int(pool, "slots"));
        table_number(table, field_int(pool, "max_slots"));
        table_number(table, field_int(pool, "in_use"));
        table_number(table, field_int(pool, "idle"));
        table_number(table, field_int(pool, "peak"));
        table_text(table, units_size(field_int(pool, "committed_bytes")).text);
        table_number(table, field_int(pool, "clients"));
        table_number(table, field_int(pool, "waiters"));
        table_number(table, field_int(pool, "acquires"));
        table_number(table, field_int(pool, "growths"));
        table_number(table, field_int(pool, "failures"));
    }
    table_finish(table);
}

struct phrase stats_describe_daemon(const json_t *result)
{
    const json_t *daemon = json_object_get(result, "daemon");
    struct phrase memory = units_size(field_int(daemon, "committed_bytes"));
    if (field_int(daemon, "memory_budget") > 0)
        phrase_add(&memory, " ", "of %s", units_size(field_int(daemon, "memory_budget")).text);
    return phrase_of("poold %s (pid %" PRId64 "), up %s, %s committed",
                     field_text(daemon, "version"), field_int(daemon, "pid"),
                     units_age(field_int(daemon, "uptime_ms")).text, memory.text);
}

static void print_daemon(const json_t *result)
{
    const json_t *daemon = json_object_get(result, "daemon");
    text_line(stdout, "%s", stats_describe_daemon(result).text);
    struct phrase events = event_counts(json_object_get(result, "events"));
    if (*events.text)
        text_line(stdout, "Events: %s (see \"poolctl audit\")", events.text);
    if (field_int(daemon, "audit_log_dropped") > 0)
        text_line(stdout, "Dropped from the audit log: %s",
                  units_count(field_int(daemon, "audit_log_dropped"), "event").text);
    if (field_int(daemon, "log_dropped") > 0)
        text_line(stdout, "Dropped from the daemon's log: %s",
                  units_count(field_int(daemon, "log_dropped"), "line").text);
}

static void show(const struct invocation *call, const json_t *result)
{
    if (field_length(result, "pools") > 0)
        print_pools(result);
    else
        text_line(stdout, "No pools.");
    text_gap(stdout);
    if (field_length(result, "templates") > 0) {
        templates_print(result);
        text_gap(stdout);
    }
    if (invocation_value(call, "POOL")->given)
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
