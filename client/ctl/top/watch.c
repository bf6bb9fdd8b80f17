#include "client/ctl/top/watch.h"

#include "client/ctl/output/field.h"
#include "client/ctl/requests/daemon.h"
#include "proto/base/clock.h"

#define ITEMS_MAX 200
#define PAGES_PER_UPDATE 16

static void replace(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = value;
}

static struct strbuf cause_of(int error)
{
    bool has_cause = error != POOLD_E_PROTOCOL && *poold_last_error();
    return strbuf_of("%s", has_cause ? poold_last_error() : poold_strerror(error));
}

double watch_fullness(const json_t *pool)
{
    int64_t most = field_int(pool, "max_slots");
    return most > 0 ? (double)field_int(pool, "in_use") / (double)most : 0;
}

/* Sorts the fullest pools first. Equally full ones stay in the daemon's order. */
static json_t *rank_pools(const json_t *stats)
{
    json_t *pools = allocated(json_array());
    field_for_each(pool, stats, "pools") {
        double fullness = watch_fullness(pool);
        size_t low = 0;
        for (size_t high = json_array_size(pools); low < high;) {
            size_t middle = (low + high) / 2;
            if (watch_fullness(json_array_get(pools, middle)) >= fullness)
                low = middle + 1;
            else
                high = middle;
        }
        json_array_insert(pools, low, pool);
    }
    return pools;
}

/* A counter that went down belongs to a pool that was made again, and gives no rate. */
static void add_rate(json_t *pool, const json_t *before, const char *counter, const char *rate,
                     int64_t elapsed_ms)
{
    int64_t gain = field_int(pool, counter) - field_int(before, counter);
    if (before && gain >= 0 && elapsed_ms > 0)
        json_object_set_new(pool, rate, json_real((double)gain * 1000 / (double)elapsed_ms));
}

static void add_rates(json_t *stats, const json_t *earlier, int64_t elapsed_ms)
{
    for (size_t i = 0; i < field_length(stats, "pools"); i++) {
        json_t *pool = field_item(stats, "pools", i);
        const json_t *before = field_item(earlier, "pools", i);
        if (!field_is(before, "name", field_text(pool, "name")))
            before = field_find(earlier, "pools", "name", field_text(pool, "name"));
        add_rate(pool, before, "acquires", "acquire_rate", elapsed_ms);
        add_rate(pool, before, "failures", "failure_rate", elapsed_ms);
    }
}

/* The library may have reconnected by itself. In a container, the pid may be the same again. */
static bool is_same_daemon(const json_t *stats, const json_t *earlier)
{
    const json_t *now = json_object_get(stats, "daemon");
    const json_t *then = json_object_get(earlier, "daemon");
    return field_int(now, "pid") == field_int(then, "pid") &&
           field_int(now, "restarts") == field_int(then, "restarts") &&
           field_int(now, "uptime_ms") >= field_int(then, "uptime_ms");
}

static int update_stats(struct watch *watch, bool reconnected)
{
    json_t *stats = NULL;
    int error = daemon_try_ask(watch->client, poold_request_new("stats"), &stats);
    if (error)
        return error;
    int64_t now = clock_ms();
    if (!reconnected && is_same_daemon(stats, watch->stats)) {
        add_rates(stats, watch->stats, now - watch->updated_ms);
    } else {
        replace(&watch->events.items, allocated(json_array()));
        watch->last_event = 0;
    }
    replace(&watch->stats, stats);
    replace(&watch->pools, rank_pools(stats));
    watch->updated_ms = now;
    return 0;
}

bool watch_is_held_up(const json_t *channel)
{
    field_for_each(receiver, channel, "receivers") {
        if (field_true(receiver, "at_cap") ||
            (field_int(receiver, "lag") >= field_int(receiver, "depth") &&
             !field_is(receiver, "when_full", "drop_oldest")))
            return true;
    }
    return false;
}

static int update_channels(struct watch *watch)
{
    json_auto_t *result = NULL;
    int error = daemon_try_ask(watch->client, poold_request_new("channels"), &result);
    if (error)
        return error;
    json_auto_t *earlier = allocated(json_object());
    for_each_item(channel, watch->channels)
        json_object_set(earlier, field_text(channel, "name"), channel);
    json_t *channels = allocated(json_array());
    size_t held_up = 0;
    field_for_each(channel, result, "channels") {
        const json_t *before = json_object_get(earlier, field_text(channel, "name"));
        int64_t elapsed_ms = field_int(channel, "age_ms") - field_int(before, "age_ms");
        add_rate(channel, before, "sent", "send_rate", elapsed_ms);
        add_rate(channel, before, "dropped", "drop_rate", elapsed_ms);
        json_array_insert(
            channels, watch_is_held_up(channel) ? held_up++ : json_array_size(channels), channel);
    }
    replace(&watch->channels, channels);
    return 0;
}

/* Stores a refusal in the list, to be shown in its place. Returns any other error. */
static int ask_for_list(struct watch *watch, struct watch_list *list, poold_request *request,
                        json_t **result)
{
    int error = daemon_try_ask(watch->client, request, result);
    list->refusal = error == POOLD_E_DENIED ? cause_of(error) : (struct strbuf){""};
    return error == POOLD_E_DENIED ? 0 : error;
}

static int update_holders(struct watch *watch)
{
    json_auto_t *result = NULL;
    poold_request *request = poold_request_new("leaks");
    poold_request_set_int(request, "older_than_ms", 0);
    int error = ask_for_list(watch, &watch->holders, request, &result);
    if (error)
        return error;
    json_t *holders = allocated(json_array());
    field_for_each(holder, result, "leaks") {
        bool held = field_is(holder, "reason", "held") || field_is(holder, "reason", "overdue");
        if (held && json_array_size(holders) < ITEMS_MAX)
            json_array_append(holders, holder);
    }
    replace(&watch->holders.items, holders);
    return 0;
}

static int update_events(struct watch *watch)
{
    json_t *events = watch->events.items;
    bool more = true;
    for (int pages = 0; more && pages < PAGES_PER_UPDATE; pages++) {
        json_auto_t *page = NULL;
        poold_request *request = poold_request_new("audit");
        poold_request_set_int(request, "after", watch->last_event);
        /* Without a wait, the daemon would stop coalescing identical events in order to answer. */
        poold_request_set_int(request, "wait_ms", 1);
        int error = ask_for_list(watch, &watch->events, request, &page);
        if (!page)
            return error;
        json_array_extend(events, json_object_get(page, "events"));
        while (json_array_size(events) > ITEMS_MAX)
            json_array_remove(events, 0);
        watch->last_event = field_int(page, "next");
        more = field_true(page, "more");
    }
    return 0;
}

int watch_update(struct watch *watch)
{
    bool connects = !watch->client;
    int error = 0;
    if (connects)
        error = daemon_try_connect(watch->socket, 0, DAEMON_TRY_MS, &watch->client);
    if (!error)
        error = update_stats(watch, connects);
    if (!error)
        error = update_channels(watch);
    if (!error)
        error = update_holders(watch);
    if (!error)
        error = update_events(watch);
    watch->failure = error ? cause_of(error) : (struct strbuf){""};
    if (error) {
        poold_disconnect(watch->client);
        watch->client = NULL;
    }
    return error;
}

void watch_end(struct watch *watch)
{
    poold_disconnect(watch->client);
    json_decref(watch->stats);
    json_decref(watch->pools);
    json_decref(watch->channels);
    json_decref(watch->holders.items);
    json_decref(watch->events.items);
}
