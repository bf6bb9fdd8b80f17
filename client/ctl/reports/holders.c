#include "client/ctl/reports/holders.h"

#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"

const char *holder_last_step(const json_t *holder)
{
    if (field_is(holder, "state", "offered") || field_is(holder, "reason", "unclaimed"))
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
    for_each_item(holder, holders)
        if (was_handed_off(holder))
            return true;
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

void holders_print(FILE *out, const json_t *holders, enum holders_layout layout)
{
    static const char *const titles[] = {
        [HOLDERS_OF_POOL] = ">SLOTS|>SIZE|>OLDEST|STATE",
        [HOLDERS_OF_LEAKS] = "POOL|>SLOTS|>SIZE|>OLDEST|REASON",
        [HOLDERS_RECLAIMED] = "POOL|>SLOTS|>SIZE|>OLDEST",
    };
    bool leaks = layout == HOLDERS_OF_LEAKS;
    bool handed_off = holders_any_handed_off(holders);
    struct strbuf columns = strbuf_of("%s|%s|%s", titles[layout], holders_site_title(handed_off),
                                      leaks ? "CLIENT" : "HOLDER");
    struct table *table = table_new(out, leaks ? 0 : 2, columns.text);
    for_each_item(holder, holders) {
        if (layout != HOLDERS_OF_POOL)
            table_text(table, field_text(holder, "pool"));
        table_number(table, field_int(holder, "count"));
        table_text(table, field_size(holder, "bytes").text);
        table_text(table, field_age(holder, "oldest_ms").text);
        if (layout != HOLDERS_RECLAIMED)
            table_text(table, actor_state(holder, leaks ? "reason" : "state").text);
        holder_end_row(table, holder, handed_off);
        if (leaks)
            actor_stack(table, holder);
        holder_add_provenance(table, holder);
    }
    table_finish(table);
}

void leaks_print(FILE *out, const json_t *result)
{
    if (field_length(result, "leaks") > 0)
        holders_print(out, json_object_get(result, "leaks"), HOLDERS_OF_LEAKS);
    if (field_int(result, "forgotten") > 0)
        print_line(out, "Not listed: %s, in groups that no longer fit the history or the reply.",
                   field_count(result, "forgotten", "slot").text);
}
