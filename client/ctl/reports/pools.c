#include "client/ctl/reports/pools.h"

#include <inttypes.h>

#include "client/ctl/output/table.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/event.h"

static struct strbuf slots_by_state(const json_t *pool)
{
    struct strbuf line = {""};
    json_t *states = json_object_get(pool, "states");
    for (void *at = json_object_iter(states); at; at = json_object_iter_next(states, at)) {
        const char *state = json_object_iter_key(at);
        if (field_int(states, state) > 0 && strcmp(state, "idle") != 0)
            strbuf_add(&line, ", ", "%" PRId64 " %s", field_int(states, state), state);
    }
    strbuf_add(&line, ", ", "%" PRId64 " idle", field_int(pool, "idle"));
    return line;
}

static struct strbuf memory_of(const json_t *pool)
{
    struct strbuf line =
        strbuf_of("%s committed, %s of ledger", field_size(pool, "committed_bytes").text,
                  field_size(pool, "ledger_bytes").text);
    if (field_int(pool, "template_bytes") > 0)
        strbuf_add(&line, ", ", "%s of templates", field_size(pool, "template_bytes").text);
    return line;
}

void stats_describe_pool(const json_t *pool)
{
    struct table *table = table_new(stdout, 2, "|");
    table_text(table, "slots");
    table_cell(table, "%" PRId64 ", of %s each: %s (peak %" PRId64 ", at most %" PRId64 ")",
               field_int(pool, "slots"), field_size(pool, "slot_size").text,
               slots_by_state(pool).text, field_int(pool, "peak"), field_int(pool, "max_slots"));
    if (field_int(pool, "references") > 0) {
        table_text(table, "readers");
        table_cell(table, "%s to shared slots", field_count(pool, "references", "reference").text);
    }
    table_text(table, "sizing");
    table_cell(table, "slots %" PRId64 ", grow_by %" PRId64 ", reserve %" PRId64,
               field_int(pool, "min_slots"), field_int(pool, "grow_by"),
               field_int(pool, "reserve"));
    table_text(table, "memory");
    table_text(table, memory_of(pool).text);
    table_text(table, "use");
    table_cell(table, "%s, %s, %s, %s", field_count(pool, "clients", "client").text,
               field_count(pool, "acquires", "acquire").text,
               field_count(pool, "failures", "failure").text,
               field_count(pool, "growths", "growth").text);
    struct strbuf events = event_counts(json_object_get(pool, "events"));
    table_text(table, "events");
    table_text(table, *events.text ? events.text : "none");
    table_finish(table);
}

struct strbuf stats_describe_daemon(const json_t *result)
{
    const json_t *daemon = json_object_get(result, "daemon");
    struct strbuf memory = field_size(daemon, "committed_bytes");
    if (field_int(daemon, "memory_budget") > 0)
        strbuf_add(&memory, " ", "of %s", field_size(daemon, "memory_budget").text);
    return strbuf_of("poold %s (pid %" PRId64 "), up %s, %s committed",
                     field_text(daemon, "version"), field_int(daemon, "pid"),
                     field_age(daemon, "uptime_ms").text, memory.text);
}

void templates_print(const json_t *stats)
{
    struct table *table = table_new(stdout, 0,
                                    "TEMPLATE|POOL|>BYTES|>PARTS|>SLOTS|>IN USE|>IDLE|>PEAK|"
                                    ">ACQUIRES|>GROWTHS|>FAILURES|>MEMORY");
    field_for_each(template, stats, "templates") {
        table_text(table, field_text(template, "name"));
        table_text(table, field_text(template, "pool"));
        table_text(table, field_size(template, "template_bytes").text);
        table_numbers(table, template, "parts", "slots", "in_use", "idle", "peak", "acquires",
                      "growths", "failures", NULL);
        table_text(table, field_size(template, "committed_bytes").text);
    }
    table_finish(table);
}

void check_print_problems(FILE *out, const json_t *result)
{
    struct table *table = table_new(out, 0, "POOL|>SLOT|PROBLEM");
    field_for_each(problem, result, "problems") {
        table_text(table, field_text(problem, "pool"));
        if (field_has(problem, "slot"))
            table_number(table, field_int(problem, "slot"));
        else
            table_text(table, "-");
        table_text(table, field_text(problem, "problem"));
    }
    table_finish(table);
}
