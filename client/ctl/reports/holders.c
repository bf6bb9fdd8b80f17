#include "client/ctl/reports/holders.h"

#include "client/ctl/output/field.h"
#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"

static bool is_offered(const json_t *holder)
{
    return field_is(holder, "state", "offered") || field_is(holder, "reason", "unclaimed");
}

const char *journey_last_step(const json_t *holder)
{
    if (is_offered(holder))
        return "offered";
    if (field_is(holder, "state", "queued"))
        return "sent";
    if (field_is(holder, "state", "shared"))
        return "shared";
    return field_has(holder, "sent") ? "received" : "acquired";
}

static bool has_moved(const json_t *holder)
{
    return strcmp(journey_last_step(holder), "acquired") != 0;
}

bool journey_any(const json_t *holders)
{
    for (size_t i = 0; i < json_array_size(holders); i++) {
        if (has_moved(json_array_get(holders, i)))
            return true;
    }
    return false;
}

const char *journey_title(bool any)
{
    return any ? "LAST STEP" : "ACQUIRED AT";
}

static struct phrase describe_step(const char *step, const json_t *actor)
{
    return phrase_of("%s%s %s", step, actor_has_site(actor) ? " at" : ", site",
                     actor_where(actor).text);
}

static struct phrase describe_holder(const json_t *holder)
{
    struct phrase who = actor_who(holder);
    if (field_has(holder, "channel"))
        return phrase_of("channel \"%s\", from %s", field_text(holder, "channel"), who.text);
    if (field_is(holder, "state", "offered"))
        return phrase_of("a ticket, from %s", who.text);
    if (field_is(holder, "state", "shared"))
        return phrase_of("its readers, from %s", who.text);
    return who;
}

static void add_earlier_step(struct table *table, const json_t *holder, const char *step)
{
    const json_t *actor = json_object_get(holder, step);
    if (field_has(holder, step))
        table_aside(table, "    %s, by %s", describe_step(step, actor).text, actor_who(actor).text);
}

void journey_end_row(struct table *table, const json_t *holder, bool any)
{
    if (any || has_moved(holder))
        table_text(table, describe_step(journey_last_step(holder), holder).text);
    else
        table_text(table, actor_where(holder).text);
    table_text(table, describe_holder(holder).text);
}

void journey_add_earlier_steps(struct table *table, const json_t *holder)
{
    add_earlier_step(table, holder, "acquired");
    add_earlier_step(table, holder, "sent");
}

void journey_print_holders(FILE *out, const json_t *holders)
{
    bool any = journey_any(holders);
    struct table *table = table_new(
        out, 2, phrase_of(">SLOTS|>SIZE|>OLDEST|STATE|%s|HOLDER", journey_title(any)).text);
    for (size_t i = 0; i < json_array_size(holders); i++) {
        const json_t *holder = json_array_get(holders, i);
        table_number(table, field_int(holder, "count"));
        table_text(table, units_size(field_int(holder, "bytes")).text);
        table_text(table, units_age(field_int(holder, "oldest_ms")).text);
        table_text(table, actor_state(holder).text);
        journey_end_row(table, holder, any);
        journey_add_earlier_steps(table, holder);
    }
    table_finish(table);
}

void leaks_print_groups(FILE *out, const json_t *leaks)
{
    bool journeys = journey_any(leaks);
    struct table *table = table_new(
        out, 0,
        phrase_of("POOL|>SLOTS|>SIZE|>OLDEST|REASON|%s|CLIENT", journey_title(journeys)).text);
    for (size_t i = 0; i < json_array_size(leaks); i++) {
        const json_t *leak = json_array_get(leaks, i);
        table_text(table, field_text(leak, "pool"));
        table_number(table, field_int(leak, "count"));
        table_text(table, units_size(field_int(leak, "bytes")).text);
        table_text(table, units_age(field_int(leak, "oldest_ms")).text);
        table_cell(table, "%s%s%s", field_text(leak, "reason"),
                   field_true(leak, "reference") ? ", reference" : "",
                   field_true(leak, "kept") ? ", kept" : "");
        journey_end_row(table, leak, journeys);
        actor_stack(table, leak);
        journey_add_earlier_steps(table, leak);
    }
    table_finish(table);
}

void leaks_print(FILE *out, const json_t *result)
{
    if (field_length(result, "leaks") > 0)
        leaks_print_groups(out, json_object_get(result, "leaks"));
    if (field_int(result, "forgotten") > 0)
        text_line(out, "Not listed: %s, in groups that no longer fit the history or the reply.",
                  units_count(field_int(result, "forgotten"), "slot").text);
}
