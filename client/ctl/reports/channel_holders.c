#include "client/ctl/reports/channel_holders.h"

#include <inttypes.h>
#include <sys/param.h>

#include "client/ctl/output/units.h"
#include "client/ctl/reports/actor.h"

#define HOLDERS_LISTED 50 /* The daemon lists no more. */
#define LONG_HOLD_MS 1000

static int64_t queued_in(const json_t *pool, const char *channel)
{
    int64_t count = 0;
    field_for_each(holder, pool, "holders")
        count += field_is(holder, "channel", channel) ? field_int(holder, "count") : 0;
    return count;
}

/* Counts what is queued, of any pool, that an acquire would not drop. */
static int64_t lossless_in(const json_t *channel)
{
    if (!field_is(channel, "mode", "broadcast"))
        return field_is(channel, "mode", "queue") && field_is(channel, "when_full", "drop_oldest")
                   ? 0
                   : field_int(channel, "queued");
    int64_t count = 0;
    field_for_each(receiver, channel, "receivers")
        if (!field_is(receiver, "when_full", "drop_oldest") && !field_true(receiver, "at_cap"))
            count += field_int(receiver, "lag");
    return count;
}

static void add_channel(json_t *entries, const json_t *pool, const json_t *channel)
{
    const char *name = field_text(channel, "name");
    int64_t count = queued_in(pool, name);
    int64_t kept = MIN(count, field_int(channel, "kept"));
    int64_t lossy = MAX(count - kept - lossless_in(channel), 0);
    if (count > 0)
        json_array_append_new(entries,
                              json_pack("{s:s, s:I, s:I, s:I, s:I}", "name", name, "count",
                                        (json_int_t)count, "receivers",
                                        (json_int_t)field_length(channel, "receivers"), "kept",
                                        (json_int_t)kept, "lossy", (json_int_t)lossy));
}

/* Adds the subscriber if it holds its cap or a good part of the pool. One message at a time is
 * ordinary, unless it is held for long. */
static void add_subscriber(json_t *entries, const json_t *pool, const json_t *channel,
                           json_t *receiver)
{
    int64_t id = field_int(receiver, "client_id"), count = 0, oldest_ms = 0;
    for_each_item(entry, entries)
        if (field_int(entry, "client_id") == id &&
            field_is(entry, "channel", field_text(channel, "name")))
            return;
    field_for_each(holder, pool, "holders") {
        if (!field_is(holder, "state", "held") || !field_true(holder, "reference") ||
            !field_has(holder, "sent") || field_int(holder, "client_id") != id)
            continue;
        count += field_int(holder, "count");
        oldest_ms = MAX(oldest_ms, field_int(holder, "oldest_ms"));
    }
    bool has_many = 4 * count >= field_int(pool, "slots") ||
                    (field_has(receiver, "max_held") && count >= field_int(receiver, "max_held"));
    if (!count ||
        !(field_true(receiver, "at_cap") || (has_many && (count > 1 || oldest_ms >= LONG_HOLD_MS))))
        return;
    json_t *entry = allocated(json_copy(receiver));
    json_object_set_new(entry, "channel", json_string(field_text(channel, "name")));
    json_object_set_new(entry, "count", json_integer(count));
    json_object_set_new(entry, "oldest_ms", json_integer(oldest_ms));
    json_array_append_new(entries, entry);
}

static void set_unless_empty(json_t *object, const char *key, json_t *array)
{
    if (json_array_size(array) > 0)
        json_object_set(object, key, array);
}

void channel_holders_add(json_t *pool, const json_t *report)
{
    json_auto_t *channels = allocated(json_array());
    json_auto_t *subscribers = allocated(json_array());
    field_for_each(channel, report, "channels") {
        add_channel(channels, pool, channel);
        if (!field_is(channel, "mode", "broadcast") ||
            !field_find(channel, "pools", "name", field_text(pool, "name")))
            continue;
        field_for_each(receiver, channel, "receivers")
            add_subscriber(subscribers, pool, channel, receiver);
    }
    set_unless_empty(pool, "channels", channels);
    set_unless_empty(pool, "subscribers", subscribers);
}

int64_t channel_holder_backlog(const json_t *entry)
{
    return field_int(entry, "count") - field_int(entry, "kept") - field_int(entry, "lossy");
}

/* Each hold that would stay accounts for one slot at most. */
bool channel_holders_give_way(const json_t *pool)
{
    int64_t lossy = 0, holds = 0;
    field_for_each(entry, pool, "channels")
        lossy += field_int(entry, "lossy");
    field_for_each(holder, pool, "holders")
        holds += field_is(holder, "state", "shared") ? 0 : field_int(holder, "count");
    return lossy > 0 && field_length(pool, "holders") < HOLDERS_LISTED &&
           holds - lossy < field_int(pool, "in_use");
}

static void print_subscriber(const json_t *entry)
{
    print_newline(stdout);
    print_toned(stdout, TONE_WARNING,
                "Subscriber %s of channel \"%s\" keeps what it receives: %s, the oldest for %s.",
                actor_who(entry).text, field_text(entry, "channel"),
                field_count(entry, "count", "slot").text, field_age(entry, "oldest_ms").text);
    if (field_has(entry, "max_held"))
        print_line(stdout, "Its max_held is %" PRId64 "%s.", field_int(entry, "max_held"),
                   field_true(entry, "at_cap") ? ", and it gets no more until it releases one"
                                               : "");
    else
        print_line(stdout, "Nothing limits that: set max_held under [channel %s], and reload.",
                   field_text(entry, "channel"));
}

static void print_channel(const json_t *entry)
{
    const char *name = field_text(entry, "name");
    int64_t backlog = channel_holder_backlog(entry);
    bool is_stranded = backlog > 0 && field_int(entry, "receivers") == 0;
    if (is_stranded || backlog < field_int(entry, "count"))
        print_newline(stdout);
    if (field_int(entry, "kept") > 0)
        print_line(stdout, "Channel \"%s\" keeps %s as its history.", name,
                   field_count(entry, "kept", "slot").text);
    if (field_int(entry, "lossy") > 0)
        print_line(
            stdout,
            "Channel \"%s\" has %s queued for lossy receivers, which never fails an acquire.", name,
            field_count(entry, "lossy", "message").text);
    if (!is_stranded)
        return;
    print_line(stdout, "Channel \"%s\" has no receiver, and keeps %s of this pool.", name,
               units_count(backlog, "slot").text);
    print_line(stdout, "What is queued has no timer: start a receiver, or purge the channel.");
}

void channel_holders_print(const json_t *pool)
{
    field_for_each(entry, pool, "subscribers")
        print_subscriber(entry);
    field_for_each(entry, pool, "channels")
        print_channel(entry);
}
