#include "daemon/engine/exhaustion.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/scan.h"
#include "daemon/engine/sizing.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"

#define WAITING_MOST 256

struct exhaustion {
    struct list link;
    struct client *client;
    struct event_draft draft;
    struct writer keys;
};

bool put_growth_obstacle(struct writer *writer, struct pool *pool, uint32_t need)
{
    struct growth_obstacle obstacle;
    bool blocked = sizing_is_blocked(pool, need, &obstacle);
    put_text(writer, "limit", blocked ? obstacle.limit : NULL);
    put_text(writer, "cause", blocked ? obstacle.cause : "the pool can still grow");
    return blocked;
}

static void emit(struct exhaustion *exhaustion, const struct tally *tally)
{
    put_holders(&exhaustion->keys, "holders", tally, SNAPSHOT_HOLDERS);
    audit_emit(&exhaustion->draft, &exhaustion->keys);
    client_unref(exhaustion->client);
    free(exhaustion);
}

static void emit_from_snapshot(struct exhaustion *exhaustion, const struct snapshot_holder *holders)
{
    struct slot_group groups[SNAPSHOT_HOLDERS];
    struct tally tally = {.groups = groups};
    for (; tally.count < SNAPSHOT_HOLDERS && holders->count; holders++)
        groups[tally.count++] = (struct slot_group){.pool = exhaustion->draft.pool,
                                                    .who = holders->who,
                                                    .state = holders->state,
                                                    .kept = holders->kept != 0,
                                                    .count = holders->count,
                                                    .oldest = holders->oldest};
    emit(exhaustion, &tally);
}

static void emit_all(struct pool *pool, const struct tally *tally)
{
    list_for_each(struct exhaustion, exhaustion, &pool->exhaustions, link) {
        list_remove(&exhaustion->link);
        emit(exhaustion, tally);
    }
}

static void on_scanned(struct scan *scan)
{
    emit_all(scan->pools[0], &scan->tally);
    free(scan);
}

static void start_scan(struct pool *pool)
{
    struct scan *scan = calloc(1, sizeof *scan);
    if (!scan || !scan_add(scan, pool)) {
        free(scan);
        emit_all(pool, &(struct tally){0});
        return;
    }
    scan->selects_all = true;
    scan->done = on_scanned;
    scan_start(scan, JOBS_ORDINARY);
}

/* Returns true if the failures need no event, as an equal one, or too many, wait for the scan. */
static bool join_waiting(struct pool *pool, uint64_t key, uint64_t count)
{
    size_t waiting = 0;
    list_for_each(struct exhaustion, exhaustion, &pool->exhaustions, link) {
        if (exhaustion->draft.key == key) {
            exhaustion->draft.count += count;
            return true;
        }
        waiting++;
    }
    return waiting >= WAITING_MOST;
}

static void put_shortage(struct writer *writer, struct pool *pool, struct shortage shortage)
{
    uint32_t need = shortage.need;
    put_uint(writer, "wanted", need);
    if (shortage.is_over_quota) {
        char value[SETTING_TEXT_MAX], cause[SETTING_TEXT_MAX + 64];
        snprintf(cause, sizeof cause, "the client would hold more than per_client_max, which is %s",
                 pool_settings_format(&pool->settings, POOL_KEY_PER_CLIENT_MAX, value));
        put_text(writer, "limit", "per_client_max");
        put_text(writer, "cause", cause);
        return;
    }
    uint32_t idle = pool_count_free(pool, need < LIMIT_ACQUIRE_BATCH ? need : 0);
    put_growth_obstacle(writer, pool, idle < need ? need - idle : 1);
}

void exhaustion_record(struct pool *pool, struct client *client, uint16_t site,
                       struct shortage shortage, uint64_t count,
                       const struct snapshot_holder *holders)
{
    uint64_t key = hash_add(hash_add(0, pool->serial), client->id);
    key = hash_add(key, (uint64_t)shortage.is_over_quota << 16 | site);
    audit_count(EVENT_EXHAUSTED, pool, count);
    if (shortage.is_over_quota)
        pool->totals->over_quota += count;
    pool->totals->exhausted_at = clock_ms();
    if (audit_coalesce(key, count) || join_waiting(pool, key, count))
        return;
    struct exhaustion *exhaustion = malloc(sizeof *exhaustion);
    if (!exhaustion)
        return;

    exhaustion->client = client_ref(client);
    exhaustion->draft = (struct event_draft){EVENT_EXHAUSTED, pool,           client,    site,
                                             NO_SLOT,         .count = count, .key = key};
    audit_begin(&exhaustion->draft, &exhaustion->keys);
    put_shortage(&exhaustion->keys, pool, shortage);
    if (holders) {
        emit_from_snapshot(exhaustion, holders);
        return;
    }
    bool first = list_is_empty(&pool->exhaustions);
    list_append(&pool->exhaustions, &exhaustion->link);
    if (first)
        start_scan(pool);
}
