#include "client/ctl/reports/actor.h"

#include <inttypes.h>

#include "client/ctl/output/field.h"

#define NOT_RECORDED "not recorded"

static bool names_client(const json_t *actor)
{
    return field_has(actor, "client") || field_has(actor, "client_id") ||
           field_is(actor, "missing", "hidden");
}

struct strbuf actor_who(const json_t *actor)
{
    if (field_is(actor, "missing", "hidden"))
        return strbuf_of("another user's client");
    if (!names_client(actor))
        return strbuf_of("an unknown client");
    if (!field_has(actor, "pid") && !field_has(actor, "client_id"))
        return strbuf_of("%s", field_text(actor, "client")); /* It is the daemon itself. */
    struct strbuf details = {""};
    if (field_int(actor, "pid") > 0)
        strbuf_add(&details, ", ", "pid %" PRId64, field_int(actor, "pid"));
    else
        strbuf_add(&details, ", ", "pid unknown");
    if (field_has(actor, "client_id"))
        strbuf_add(&details, ", ", "id %" PRId64, field_int(actor, "client_id"));
    if (field_has(actor, "unit"))
        strbuf_add(&details, ", ", "%s", field_text(actor, "unit"));
    return strbuf_of("%s (%s)", field_text_or(actor, "client", "a client"), details.text);
}

bool actor_has_site(const json_t *actor)
{
    return strcmp(field_text_or(actor, "site", NOT_RECORDED), NOT_RECORDED) != 0;
}

struct strbuf actor_where(const json_t *actor)
{
    if (actor_has_site(actor)) {
        const char *site = field_text(actor, "site");
        const char *function = field_text(actor, "function");
        return strbuf_of("%s%s%s", site, *function ? " in " : "", function);
    }
    const char *why = field_text(actor, "missing");
    if (field_is(actor, "missing", "hidden"))
        return strbuf_of("hidden");
    if (field_is(actor, "missing", "overwritten"))
        why = "overwritten by a later use of the slot";
    else if (field_is(actor, "missing", "unrecorded"))
        why = "no site was stored for the call";
    else if (field_is(actor, "missing", "forgotten"))
        why = "its client is long gone";
    return *why ? strbuf_of(NOT_RECORDED " (%s)", why) : strbuf_of(NOT_RECORDED);
}

struct strbuf actor_state(const json_t *holder, const char *key)
{
    return strbuf_of("%s%s%s", field_text(holder, key),
                     field_true(holder, "reference") ? ", reference" : "",
                     field_true(holder, "kept") ? ", kept" : "");
}

static struct strbuf describe_frame(const json_t *frame)
{
    struct strbuf line;
    if (field_has(frame, "line"))
        line = strbuf_of("%s:%" PRId64, field_text(frame, "file"), field_int(frame, "line"));
    else
        line = strbuf_of("%s+0x%" PRIx64, field_text_or(frame, "module", "?"),
                         (uint64_t)field_int(frame, "offset"));
    if (field_has(frame, "function"))
        strbuf_add(&line, " ", "in %s", field_text(frame, "function"));
    if (field_true(frame, "inlined"))
        strbuf_add(&line, " ", "(inlined)");
    if (field_has(frame, "unresolved"))
        strbuf_add(&line, " ", "(%s)", field_text(frame, "unresolved"));
    return line;
}

/* This stops at main(), since the frames beyond it are only the C runtime's. */
void actor_stack(struct table *table, const json_t *actor)
{
    for (size_t i = 0; i < field_length(actor, "stack"); i++) {
        const json_t *frame = field_item(actor, "stack", i);
        table_note(table, "    #%-2zu %s", i, describe_frame(frame).text);
        if (field_is(frame, "function", "main"))
            break;
    }
}

struct table *actor_table_new(FILE *out)
{
    return table_new(out, 2, "||");
}

void actor_row(struct table *table, const char *role, const json_t *actor)
{
    table_text(table, role);
    table_text(table, actor_where(actor).text);
    table_text(table, names_client(actor) ? actor_who(actor).text : "");
    actor_stack(table, actor);
}

void actor_row_of(struct table *table, const char *role, const json_t *parent, const char *key)
{
    if (field_has(parent, key))
        actor_row(table, role, json_object_get(parent, key));
}

void actor_provenance_rows(struct table *table, const json_t *parent)
{
    actor_row_of(table, "acquired", parent, "acquired");
    actor_row_of(table, "sent", parent, "sent");
    actor_row_of(table, "received", parent, "received");
}

void actor_pid_cell(struct table *table, const json_t *actor)
{
    if (field_int(actor, "pid") > 0)
        table_number(table, field_int(actor, "pid"));
    else
        table_text(table, "-");
}
