/* Serves `stats`, and `why`, which explains what holds a pool's slots and stops it from growing. */
#include <unistd.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/config/live.h"
#include "daemon/engine/exhaustion.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/resize.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/access.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/ledger/classify.h"

#define HOLDERS_LISTED 50
#define WAITERS_LISTED 200

static void put_waiter(struct writer *writer, const struct client *client, uint16_t site,
                       uint32_t count, int64_t waited_ms)
{
    put_map(writer, NULL);
    put_actor(writer, client, site);
    put_uint(writer, "count", count);
    put_int(writer, "waiting_ms", waited_ms > 0 ? waited_ms : 0);
    put_end(writer);
}

/* Counts the waiters in the daemon's queue and on the futex. Lists them if `writer` is given. */
static uint32_t list_waiters(struct writer *writer, const struct pool *pool)
{
    uint32_t count = 0;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    list_for_each(struct waiter, waiter, &pool->queue.waiters, in_queue)
        if (count++ < WAITERS_LISTED && writer)
            put_waiter(writer, waiter->pending.client, waiter->site, waiter_need(waiter, pool),
                       (now - waiter->since) / 1000000);
    if (!atomic_load(&pool->ledger.header->sleepers))
        return count;

    list_for_each(struct attachment, attachment, &pool->attachments, in_pool) {
        const struct client *client = attachment->client;
        for (size_t i = 0;
             attachment->direct && client->state <= CLIENT_DETACHED && i < JOURNAL_WAITS; i++) {
            const struct journal_wait *wait = &client->sites.journal->waits[i];
            uint64_t what = atomic_load(&wait->what);
            if (what >> 48 == pool->id && count++ < WAITERS_LISTED && writer)
                put_waiter(writer, client, (uint16_t)(what >> 32), (uint32_t)what,
                           (int32_t)(clock_tick() - (uint32_t)atomic_load(&wait->since_tick)) *
                               (int64_t)TICK_MS);
        }
    }
    return count;
}

/* A growth's slots can be in use before the loop has heard that it is done. */
static uint32_t slots_of(const struct pool *pool)
{
    uint32_t in_use = pool_in_use(pool);
    return pool->extent.count > in_use ? pool->extent.count : in_use;
}

static void put_events(struct writer *writer, const uint64_t *counts)
{
    put_map(writer, "events");
    for (enum event event = 0; event < EVENT_COUNT; event++)
        put_uint(writer, event_name(event), counts[event]);
    put_end(writer);
}

static void put_states(struct writer *writer, const struct pool *pool)
{
    put_map(writer, "states");
    put_uint(writer, "idle", slots_of(pool) - pool_in_use(pool));
    for (unsigned state = SLOT_HELD; state <= SLOT_STATE_COUNT; state++)
        if (state == SLOT_HELD || pool->counters.states[state])
            put_uint(writer, slot_state_name(state), pool->counters.states[state]);
    put_end(writer);
}

static uint64_t template_bytes_of(const struct pool *pool)
{
    uint64_t bytes = 0;
    list_for_each(struct template, template, &templates, link)
        bytes += template->pool == pool ? template->size : 0;
    return bytes;
}

static void put_pool(struct writer *writer, struct pool *pool)
{
    const struct pool_counters *counters = &pool->counters;
    uint32_t in_use = pool_in_use(pool), peak = pool_peak(pool);
    put_text(writer, "name", pool->name);
    put_text(writer, "mode", pool->settings.brokered ? "brokered" : "direct");
    put_text(writer, "audit", pool->settings.strict ? "strict" : "basic");
    put_uint(writer, "slot_size", pool->settings.slot_size);
    put_uint(writer, "slots", slots_of(pool));
    put_uint(writer, "min_slots", pool->settings.slots);
    put_uint(writer, "max_slots", pool_ceiling(pool));
    put_uint(writer, "reserve", pool->settings.reserve);
    put_uint(writer, "grow_by", pool->settings.grow_by);
    put_uint(writer, "in_use", in_use);
    put_uint(writer, "idle", slots_of(pool) - in_use);
    put_uint(writer, "peak", peak > in_use ? peak : in_use);
    put_uint(writer, "committed_bytes", pool->extent.bytes);
    uint64_t there = pool->extent.resizing ? memory_committed(&pool->slots) : pool->extent.bytes;
    put_uint(writer, "pending_bytes", pool->extent.bytes > there ? pool->extent.bytes - there : 0);
    put_uint(writer, "stray_bytes", resize_stray_bytes(pool));
    put_uint(writer, "barriers", load_relaxed(&pool->ledger.header->barriers) & INT64_MAX);
    put_uint(writer, "ledger_bytes", memory_committed(&pool->ledger_memory));
    put_uint(writer, "template_bytes", template_bytes_of(pool));
    put_uint(writer, "clients", pool->attachment_count);
    put_uint(writer, "references", counters->references);
    put_uint(writer, "pins", pool->pins);
    put_bool(writer, "ephemeral", pool->ephemeral);
    put_bool(writer, "draining", pool->closing);
    put_uint(writer, "waiters", list_waiters(NULL, pool));
    put_uint(writer, "waits", load_relaxed(&pool->ledger.header->waits) & INT64_MAX);
    put_uint(writer, "waited_ms", load_relaxed(&pool->ledger.header->waited_us) / 1000);
    put_uint(writer, "oldest_hold_ms", (uint64_t)counters->oldest_hold * TICK_MS);
    put_uint(writer, "acquires", pool_acquires(pool));
    put_uint(writer, "growths", pool->totals->growths);
    put_uint(writer, "failures", pool->totals->events[EVENT_EXHAUSTED]);
    put_states(writer, pool);
    put_events(writer, pool->totals->events);
}

static void put_template(struct writer *writer, const struct template *template)
{
    const struct pool *pool = template->pool;
    const struct template_counters *counters = &pool->ledger.template_counters[template->id];
    int32_t level = (int32_t)atomic_load(&counters->usage.level);
    uint64_t in_use = level > 0 ? (uint64_t)level : 0;
    uint64_t idle = slots_of(pool) - pool_in_use(pool);
    put_map(writer, NULL);
    put_text(writer, "name", template->name);
    put_text(writer, "pool", pool->name);
    put_uint(writer, "parts", template->part_count);
    put_uint(writer, "slots", in_use + idle);
    put_uint(writer, "in_use", in_use);
    put_uint(writer, "idle", idle);
    put_uint(writer, "peak", (uint32_t)atomic_load(&counters->usage.peak));
    put_uint(writer, "committed_bytes", in_use * pool->settings.stride);
    put_uint(writer, "template_bytes", template->size);
    put_uint(writer, "acquires", atomic_load(&counters->acquires) & INT64_MAX);
    put_uint(writer, "growths", template->growths);
    put_uint(writer, "failures", atomic_load(&counters->failures) & INT64_MAX);
    put_end(writer);
}

static void put_daemon(struct writer *writer)
{
    uint64_t budget = live_config()->memory_budget;
    put_map(writer, "daemon");
    put_text(writer, "version", POOLD_VERSION);
    put_uint(writer, "pid", (uint64_t)getpid());
    put_int(writer, "uptime_ms", daemon_uptime_ms());
    put_uint(writer, "restarts", totals->restarts);
    put_bool(writer, "kept", fd_store_is_present());
    put_uint(writer, "clients", client_count());
    if (budget == SETTING_UNLIMITED)
        put_nil(writer, "memory_budget");
    else
        put_uint(writer, "memory_budget", budget);
    put_uint(writer, "committed_bytes", pools_committed_bytes());
    put_uint(writer, "channel_bytes", channels_total_bytes());
    put_uint(writer, "destroyed_acquires", totals->destroyed_acquires & INT64_MAX);
    put_uint(writer, "audit_log_dropped", audit_log_dropped());
    put_uint(writer, "log_dropped", log_dropped());
    put_end(writer);
}

static void reply_stats(struct scan *scan)
{
    struct query *query = query_of(scan);
    struct writer *reply = &query->reply;
    put_array(reply, "pools");
    for (size_t i = 0; i < scan->pool_count; i++) {
        if (scan->pools[i]->removed)
            continue;
        put_map(reply, NULL);
        put_pool(reply, scan->pools[i]);
        put_end(reply);
    }
    put_end(reply);
    put_array(reply, "templates");
    list_for_each(struct template, template, &templates, link)
        if (scan->pool_count == 1 ? template->pool == scan->pools[0]
                                  : access_sees_pool(query->pending.client, template->pool))
            put_template(reply, template);
    put_end(reply);
    put_events(reply, totals->events);
    put_daemon(reply);
    query_reply(scan);
}

int method_stats(struct call *call)
{
    struct query *query = query_new_for_argument(call, sizeof *query);
    if (!query)
        return call->failure->code;
    query->scan.updates_counters = true;
    return query_start(query, reply_stats, JOBS_ORDINARY);
}

struct why_query {
    struct query query;
    uint32_t held[]; /* by owner, as a quota counts them; only if the pool has a quota */
};

static void count_held(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct why_query *why = query_of(scan);
    if (word_is_held(word) && !ledger_is_reference(&pool->ledger, index))
        why->held[word_owner(word)]++;
}

static void put_quota(struct writer *writer, const struct pool *pool, const struct why_query *why)
{
    uint64_t limit = pool->settings.per_client_max;
    size_t listed = 0;
    put_uint(writer, "quota_failures", pool->totals->over_quota);
    if (!why->query.scan.visit || limit == SETTING_UNLIMITED)
        return;
    put_uint(writer, "per_client_max", limit);
    put_array(writer, "at_quota");
    list_for_each(struct attachment, attachment, &pool->attachments, in_pool) {
        uint32_t held = why->held[attachment->client->owner];
        if (held < limit || listed++ >= HOLDERS_LISTED)
            continue;
        put_map(writer, NULL);
        put_actor(writer, attachment->client, 0);
        put_uint(writer, "count", held);
        put_end(writer);
    }
    put_end(writer);
}

static void reply_why(struct scan *scan)
{
    struct query *query = query_of(scan);
    struct pool *pool = scan->pools[0];
    struct writer *reply = &query->reply;
    put_pool(reply, pool);
    bool blocked = put_growth_obstacle(reply, pool, 1);
    put_bool(reply, "exhausted", blocked && slots_of(pool) == pool_in_use(pool));
    put_holders(reply, "holders", &scan->tally, HOLDERS_LISTED);
    put_quota(reply, pool, query_of(scan));
    put_array(reply, "waiting");
    list_waiters(reply, pool);
    put_end(reply);
    if (pool->totals->exhausted_at)
        put_int(reply, "last_exhausted_ms", clock_ms() - pool->totals->exhausted_at);
    query_reply(scan);
}

int method_why(struct call *call)
{
    struct pool *pool = argument_pool(call, call->args);
    size_t owners = pool && pool->settings.per_client_max != SETTING_UNLIMITED ? UINT16_MAX + 1 : 0;
    struct query *query =
        query_new(call, sizeof(struct why_query) + owners * sizeof(uint32_t), pool);
    if (!query)
        return call->failure->code;
    query->scan.visit = owners ? count_held : NULL;
    query->scan.updates_counters = true;
    query->scan.selects_all = true;
    return query_start(query, reply_why, JOBS_ORDINARY);
}
