#include "client/ctl/reports/event.h"

#include <inttypes.h>

#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"
#include "client/ctl/reports/holders.h"

struct kind {
    const char *name;
    const char *title;
    bool misuse;
    bool counts_slots; /* `count` counts slots, not repeats, and the site is their last step. */
    /* This completes the headline, after the title, pool and slot. */
    void (*headline)(struct strbuf *line, const json_t *event);
    /* These label the `released` actor and the event's own call, which is left out if NULL. */
    const char *released;
    const char *caller;
};

static void add_client(struct strbuf *line, const json_t *event)
{
    if (field_has(event, "client"))
        strbuf_add(line, ", ", "by %s", actor_who(event).text);
}

static void add_handle(struct strbuf *line, const json_t *event)
{
    if (field_has(event, "handle"))
        strbuf_add(line, ", ", "handle %s", field_text(event, "handle"));
    add_client(line, event);
}

static void add_offset(struct strbuf *line, const json_t *event)
{
    if (field_has(event, "offset"))
        strbuf_add(line, ", ", "at offset %" PRId64, field_int(event, "offset"));
}

static void add_leak(struct strbuf *line, const json_t *event)
{
    strbuf_add(line, ": ", "%s", actor_who(event).text);
    if (field_is(event, "reason", "overdue"))
        strbuf_add(line, " ", "is past leak_after, still");
    else
        strbuf_add(line, " ", "%s", field_text(event, "reason"));
    strbuf_add(line, " ", "holding %s (%s, oldest %s)", field_count(event, "count", "slot").text,
               field_size(event, "bytes").text, field_age(event, "oldest_ms").text);
}

static void add_unclaimed(struct strbuf *line, const json_t *event)
{
    strbuf_add(line, ": ", "%s offered %s (%s) that nobody claimed within offer_ttl",
               actor_who(event).text, field_count(event, "count", "slot").text,
               field_size(event, "bytes").text);
}

static void add_depths(struct strbuf *line, const json_t *event)
{
    struct strbuf names = {""};
    field_for_each(channel, event, "channels")
        strbuf_add(&names, ", ", "\"%s\"", json_string_value(channel));
    strbuf_add(line, ": ", "depths of %" PRId64 " in all could hold its %s (%s)",
               field_int(event, "depth"), field_count(event, "max_slots", "slot").text, names.text);
}

static void add_revoked(struct strbuf *line, const json_t *event)
{
    strbuf_add(line, ": ", "%s of %s", field_count(event, "count", "slot").text,
               actor_who(event).text);
    strbuf_add(line, ", ",
               field_is(event, "reason", "expired") ? "past the ttl" : "by the operator");
    strbuf_add(line, "; ",
               field_true(event, "reissued") ? "reissued at once"
                                             : "free once the holder notices or ends");
}

static void add_returned(struct strbuf *line, const json_t *event)
{
    strbuf_add(line, ", ", "after %s", field_age(event, "held_ms").text);
    add_client(line, event);
}

static void add_exhausted(struct strbuf *line, const json_t *event)
{
    if (field_has(event, "cause"))
        strbuf_add(line, ": ", "%s", field_text(event, "cause"));
}

static void add_admin(struct strbuf *line, const json_t *event)
{
    add_client(line, event);
    if (field_has(event, "uid"))
        strbuf_add(line, " ", "as uid %" PRId64, field_int(event, "uid"));
    strbuf_add(line, ": ", "%s", field_text(event, "action"));
    if (*field_text(event, "detail"))
        strbuf_add(line, " ", "(%s)", field_text(event, "detail"));
}

static bool is_common_key(const char *key)
{
    static const char *const common[] = {"seq",   "time",   "event",     "pool",     "slot",
                                         "count", "client", "client_id", "pid",      "uid",
                                         "unit",  "site",   "file",      "function", "missing"};
    for (size_t i = 0; i < sizeof common / sizeof *common; i++) {
        if (strcmp(common[i], key) == 0)
            return true;
    }
    return false;
}

static void add_plain_keys(struct strbuf *line, const json_t *event)
{
    add_client(line, event);
    json_t *object = (json_t *)event;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        if (is_common_key(key))
            continue;
        if (json_is_string(value))
            strbuf_add(line, ", ", "%s %s", key, json_string_value(value));
        else if (json_is_integer(value))
            strbuf_add(line, ", ", "%s %" PRId64, key, field_int(event, key));
    }
}

static const struct kind kinds[] = {
    {"leak", "leak", .counts_slots = true, .headline = add_leak},
    {"unclaimed", "unclaimed", .counts_slots = true, .headline = add_unclaimed},
    {"double_release", "double release", .misuse = true, .headline = add_client,
     .released = "first release", .caller = "second release"},
    {"stale_release", "stale release", .misuse = true, .headline = add_client,
     .released = "first release", .caller = "stale release"},
    {"foreign_release", "foreign release", .misuse = true, .headline = add_client,
     .caller = "foreign release"},
    {"invalid_release", "invalid release", .misuse = true, .headline = add_handle,
     .caller = "invalid release"},
    {"overrun", "overrun", .misuse = true, .headline = add_offset, .caller = "found"},
    {"write_after_release", "write after release", .misuse = true, .headline = add_offset,
     .caller = "found"},
    {"revoked", "revoked", .counts_slots = true, .headline = add_revoked},
    {"returned", "overdue slot returned", .headline = add_returned, .caller = "released"},
    {"exhausted", "no free slot", .headline = add_exhausted, .caller = "wanted"},
    {"deep_channels", "deep channels", .headline = add_depths},
    {"admin", "admin action", .headline = add_admin},
};

const char *event_name(size_t index)
{
    return index < sizeof kinds / sizeof *kinds ? kinds[index].name : NULL;
}

static struct kind kind_of(const char *name)
{
    for (size_t i = 0; event_name(i); i++) {
        if (strcmp(kinds[i].name, name) == 0)
            return kinds[i];
    }
    return (struct kind){name, name, .headline = add_plain_keys, .caller = "at"};
}

bool event_is_misuse(const char *name)
{
    return kind_of(name).misuse;
}

struct strbuf event_headline(const json_t *event)
{
    struct kind kind = kind_of(field_text(event, "event"));
    struct strbuf line = strbuf_of("%s", kind.title);
    if (field_has(event, "pool"))
        strbuf_add(&line, " ", "in pool \"%s\"", field_text(event, "pool"));
    if (field_has(event, "slot"))
        strbuf_add(&line, ", ", "slot %" PRId64, field_int(event, "slot"));
    kind.headline(&line, event);
    if (!kind.counts_slots && field_int(event, "count") > 1)
        strbuf_add(&line, " ", "[%" PRId64 " times]", field_int(event, "count"));
    return line;
}

enum tone event_tone(const json_t *event)
{
    if (event_is_misuse(field_text(event, "event")))
        return TONE_BAD;
    bool routine = field_is(event, "event", "admin") || field_is(event, "event", "returned");
    return routine ? TONE_PLAIN : TONE_WARNING;
}

static const char *released_role(const struct kind *kind, const json_t *event)
{
    if (field_has(event, "handed_on"))
        return "handed on";
    if (field_true(event, "maybe_revoked"))
        return "released or revoked";
    return kind->released ? kind->released : "released";
}

static void print_evidence(FILE *out, const struct kind *kind, const json_t *event)
{
    struct table *table = actor_table_new(out);
    actor_provenance_rows(table, event);
    actor_row_of(table, released_role(kind, event), event, "released");
    actor_row_of(table, "last reader", event, "last_reader");
    if (field_true(event, "shared"))
        actor_row(table, "reader's release", NULL);
    if ((kind->caller || kind->counts_slots) && field_has(event, "site"))
        actor_row(table, kind->counts_slots ? holder_last_step(event) : kind->caller, event);
    actor_row_of(table, "now held", event, "holder");
    table_finish(table);
}

void event_print(FILE *out, const json_t *event, bool with_time)
{
    struct kind kind = kind_of(field_text(event, "event"));
    if (with_time)
        print_toned(out, event_tone(event), "%s  %s",
                    units_local_time(field_text(event, "time")).text, event_headline(event).text);
    else
        print_toned(out, event_tone(event), "%s", event_headline(event).text);

    if (field_true(event, "overflow"))
        print_line(out, "  details not recorded (the client's journal was full)");
    else
        print_evidence(out, &kind, event);
    if (field_length(event, "holders") > 0)
        holders_print(out, json_object_get(event, "holders"), HOLDERS_OF_POOL);
}

/* Misuse is counted by its title, unless it is listed here. The last two are counts of `run`. */
static const struct {
    const char *name;
    const char *noun;
    const char *after;
} count_nouns[] = {
    {"leak", "leaked slot", ""},
    {"unclaimed", "unclaimed slot", ""},
    {"revoked", "revoked slot", ""},
    {"overdue", "overdue slot", ""},
    {"returned", "returned slot", ""},
    {"exhausted", "failed acquire", ""},
    {"deep_channels", "channel depth warning", ""},
    {"admin", "admin action", ""},
    {"write_after_release", "write", " after release"},
    {"offered", "ticket", " still on offer"},
    {"queued", "slot", " still queued"},
};

static struct strbuf describe_count(const char *name, int64_t count)
{
    for (size_t i = 0; i < sizeof count_nouns / sizeof *count_nouns; i++) {
        if (strcmp(count_nouns[i].name, name) == 0)
            return strbuf_of("%s%s", units_count(count, count_nouns[i].noun).text,
                             count_nouns[i].after);
    }
    struct kind kind = kind_of(name);
    if (kind.misuse)
        return units_count(count, kind.title);
    return strbuf_of("%" PRId64 " %s", count, name);
}

struct strbuf event_counts(const json_t *counts)
{
    struct strbuf line = {""};
    json_t *object = (json_t *)counts;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        int64_t count = json_integer_value(json_object_iter_value(at));
        if (count > 0)
            strbuf_add(&line, ", ", "%s", describe_count(json_object_iter_key(at), count).text);
    }
    return line;
}
