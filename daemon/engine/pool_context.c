#include "daemon/engine/pool_context.h"

#include <stdlib.h>

#include "daemon/audit/findings.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/expiry.h"
#include "daemon/engine/sizing.h"
#include "daemon/engine/sweep.h"
#include "daemon/engine/wait_queue.h"
#include "daemon/model/intent.h"
#include "daemon/model/owners.h"
#include "proto/base/clock.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/wake.h"

static struct list poked = LIST_INIT(poked);
static uv_prepare_t before_sleep;

void pools_serve_poked(void)
{
    struct pool *pool;
    while ((pool = list_first(struct pool, &poked, in_poked))) {
        list_remove(&pool->in_poked);
        pool_ref(pool);
        expiry_run_if_due(pool);
        sizing_run_orders(pool);
        waiters_serve(pool);
        sizing_grow_ahead(pool);
        pool_unref(pool);
    }
}

static void serve_poked(uv_prepare_t *handle)
{
    (void)handle;
    pools_serve_poked();
}

void pools_start_service(void)
{
    uv_prepare_init(uv_default_loop(), &before_sleep);
    uv_prepare_start(&before_sleep, serve_poked);
}

void pool_poke(struct pool *pool)
{
    if (!pool->removed && list_is_empty(&pool->in_poked))
        list_append(&poked, &pool->in_poked);
}

static void on_timer(uv_timer_t *timer)
{
    struct pool *pool = timer->data;
    pool->timer_at = NEVER;
    pool_poke(pool);
}

void pool_poke_at(struct pool *pool, int64_t time)
{
    if (time >= pool->timer_at)
        return;
    pool->timer_at = time;
    uv_update_time(uv_default_loop());
    int left = deadline_left(time);
    uv_timer_start(&pool->timer, on_timer, left ? (uint64_t)left : 1, 0);
}

bool pool_poke_if_wanted(struct pool *pool, int64_t now)
{
    const struct ledger_header *header = pool->ledger.header;
    bool below_floor = pool->settings.min_idle && pool->extent.count < pool_ceiling(pool);
    if (pool->member_count) {
        int64_t due = atomic_load(&header->due);
        if (pool->queue.length || atomic_load(&header->grow_wanted) ||
            (due && (due <= now || due < pool->timer_at)))
            pool_poke(pool);
    }
    if (below_floor)
        pool_poke(pool);
    return pool->member_count;
}

struct pool *party_pool(const struct party *party)
{
    return container_of((struct ledger *)party->ledger, struct pool, ledger);
}

static bool keeps_ring(const struct pool *pool)
{
    return pool->settings.brokered && pool->settings.fifo;
}

static bool ring_enlarge(struct ring *ring, uint32_t capacity)
{
    uint32_t *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t i = 0; i < ring->count; i++)
        slots[i] = ring->slots[(ring->first + i) % ring->capacity];
    free(ring->slots);
    *ring = (struct ring){slots, capacity, 0, ring->count};
    return true;
}

/* The ring is only a hint: a slot that is missing from it is found by a search. */
void pool_queue_free_slot(struct pool *pool, uint32_t index)
{
    struct ring *ring = &pool->ring;
    if (ring->count == ring->capacity &&
        (ring->capacity > pool->extent.high || !ring_enlarge(ring, 2 * ring->capacity + 16)))
        return;
    ring->slots[(ring->first + ring->count++) % ring->capacity] = index;
}

static uint64_t take_oldest(const struct party *party)
{
    struct ring *ring = &party_pool(party)->ring;
    uint64_t handle = slot_take_unused(party);
    for (; !handle && ring->count; ring->count--, ring->first = (ring->first + 1) % ring->capacity)
        handle = slot_take_at(party, ring->slots[ring->first]);
    return handle ? handle : slot_take(party);
}

bool pool_take(const struct party *party, struct handle_array handles)
{
    if (!keeps_ring(party_pool(party)))
        return slots_take(party, handles);
    if (slots_count_free(party, (uint32_t)handles.count) < handles.count)
        return false;
    for (size_t i = 0; i < handles.count; i++) {
        *handle_at(handles, i) = take_oldest(party);
        if (!*handle_at(handles, i)) { /* a trim was quicker */
            handles.count = i;
            slots_put_back(party, handles);
            return false;
        }
    }
    return true;
}

uint32_t pool_count_free(struct pool *pool, uint64_t enough)
{
    struct party daemon = pool_party(pool, NULL, 0);
    return slots_count_free(&daemon, enough < LIMIT_SLOTS ? (uint32_t)enough : LIMIT_SLOTS);
}

void pool_note_taken_back(struct pool *pool)
{
    atomic_fetch_add(&pool->ledger.header->holdings_epoch, 1);
}

void pool_repair_slot(struct pool *pool, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = &pool->ledger;
    if (word_state(word) == SLOT_FREE && !ledger_is_reference(ledger, index))
        markers_repair(ledger, index, DAEMON_TOKEN);
    if (word_state(word) == SLOT_SHARED)
        ledger_swap(ledger, index, word, word | FLAG_MISCOUNTED);
    if (word_has_deadline(word))
        deadline_announce(ledger, index, 1);
}

void pool_finish_repair(struct pool *pool, bool has_shared)
{
    struct party daemon = pool_party(pool, NULL, 0);
    pool->gauges_are_suspect = true;
    if (has_shared) {
        pool->shares_are_suspect = true;
        sweep_soon(pool);
    }
    wake_waiters(&daemon);
    pool_poke(pool);
}

static void on_report(const struct party *party, const struct finding *finding)
{
    findings_record_for(party_pool(party), owners_find(party->owner), finding);
}

static bool on_ring(const struct party *party)
{
    pool_poke(party_pool(party));
    return true;
}

static void on_freed(const struct party *party, uint32_t index)
{
    struct pool *pool = party_pool(party);
    if (keeps_ring(pool))
        pool_queue_free_slot(pool, index);
}

struct party pool_party(struct pool *pool, const struct client *client, uint16_t site)
{
    static const struct party_hooks hooks = {.report = on_report,
                                             .ring = on_ring,
                                             .freed = on_freed,
                                             .disband = assembly_disband,
                                             .move_parts = assembly_move,
                                             .shared = deed_note_shared};
    return (struct party){.ledger = &pool->ledger,
                          .hooks = &hooks,
                          .hints = pool->hints,
                          .token = DAEMON_TOKEN,
                          .owner = client ? client->owner : OWNER_DAEMON,
                          .site = site,
                          .is_daemon = true};
}
