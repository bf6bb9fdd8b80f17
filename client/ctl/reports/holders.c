#include "client/ctl/reports/holders.h"

#include "client/ctl/output/field.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"

static bool is_offered(const json_t *holder)
{
    return field_is(holder, "state", "offered") || field_is(holder, "reason", "unclaimed");
}

const char *holder_last_step(const json_t *holder)
{
    if (is_offered(holder))
        return "offered";
    if (field_is(holder, "state", "queued"))
        return "sent";
    if (field_is(holder, "state", "shared"))
        return "shared";
    return field_has(holder, "sent") ? "received" : "acquired";
}

static bool was_handed_off(const json_t *holder)
{
    return strcmp(holder_last_step(holder), "acquired") != 0;
}

bool holders_any_handed_off(const json_t *holders)
{
    for (size_t i = 0; i < json_array_size(holders); i++) {
        if (was_handed_off(json_array_get(holders, i)))
            return true;
    }
    return false;
}

const char *holders_site_title(bool handed_off)
{
    return handed_off ? "LAST STEP" : "ACQUIRED AT";
}

static struct strbuf describe_step(const char *step, const json_t *actor)
{
    return strbuf_of("%s%s %s", step, actor_has_site(actor) ? " at" : ", site",
                     actor_where(actor).text);
}

static struct strbuf describe_holder(const json_t *holder)
{
    struct strbuf who = actor_who(holder);
    if (field_has(holder, "channel"))
        return strbuf_of("channel \"%s\", from %s", field_text(holder, "channel"), who.text);
    if (field_is(holder, "state", "offered"))
        return strbuf_of("a ticket, from %s", who.text);
    if (field_is(holder, "state", "shared"))
        return strbuf_of("its readers, from %s", who.text);
    return who;
}

static void add_earlier_step(struct table *table, const json_t *holder, const char *step)
{
    const json_t *actor = json_object_get(holder, step);
    if (field_has(holder, step))
        table_note(table, "    %s, by %s", describe_step(step, actor).text, actor_who(actor).text);
}

void holder_end_row(struct table *table, const json_t *holder, bool handed_off)
{
    if (handed_off || was_handed_off(holder))
        table_text(table, describe_step(holder_last_step(holder), holder).text);
    else
        table_text(table, actor_where(holder).text);
    table_text(table, describe_holder(holder).text);
}

void holder_add_provenance(struct table *table, const json_t *holder)
{
    add_earlier_step(table, holder, "acquired");
    add_earlier_step(table, holder, "sent");
}

void holders_print(FILE *out, const json_t *holders)
{
    bool handed_off = holders_any_handed_off(holders);
    struct table *table = table_new(
        out, 2,
        strbuf_of(">SLOTS|>SIZE|>OLDEST|STATE|%s|HOLDER", holders_site_title(handed_off)).text);
    for (size_t i = 0; i < json_array_size(holders); i++) {
        const json_t *holder = json_array_get(holders, i);
        table_number(table, field_int(holder, "count"));
        table_text(table, units_size(field_int(holder, "bytes")).text);
        table_text(table, units_age(field_int(holder, "oldest_ms")).text);
        table_text(table, actor_state(holder).text);
        holder_end_row(table, holder, handed_off);
        holder_add_provenance(table, holder);
    }
    table_finish(table);
}

void leaks_print_groups(FILE *out, const json_t *leaks)
{
    bool handed_off = holders_any_handed_off(leaks);
    struct table *table = table_new(
        out, 0,
        strbuf_of("POOL|>SLOTS|>SIZE|>OLDEST|REASON|%s|CLIENT", holders_site_title(handed_off))
            .text);
    for (size_t i = 0; i < json_array_size(leaks); i++) {
        const json_t *leak = json_array_get(leaks, i);
        table_text(table, field_text(leak, "pool"));
        table_number(table, field_int(leak, "count"));
        table_text(table, units_size(field_int(leak, "bytes")).text);
        table_text(table, units_age(field_int(leak, "oldest_ms")).text);
        table_cell(table, "%s%s%s", field_text(leak, "reason"),
                   field_true(leak, "reference") ? ", reference" : "",
                   field_true(leak, "kept") ? ", kept" : "");
        holder_end_row(table, leak, handed_off);
        actor_stack(table, leak);
        holder_add_provenance(table, leak);
    }
    table_finish(table);
}

void leaks_print(FILE *out, const json_t *result)
{
    if (field_length(result, "leaks") > 0)
        leaks_print_groups(out, json_object_get(result, "leaks"));
    if (field_int(result, "forgotten") > 0)
        print_line(out, "Not listed: %s, in groups that no longer fit the history or the reply.",
                   units_count(field_int(result, "forgotten"), "slot").text);
}
