#include "client/src/slots/thread_cache.h"

#include "client/src/model/context.h"
#include "client/src/slots/release.h"
#include "proto/ledger/cache.h"
#include "proto/ledger/handoff.h"
#include "proto/ledger/release.h"

/* A thread earns a cache with this many acquires within STREAK_TICKS. */
#define LEAST_THRESHOLD 1024
#define MOST_THRESHOLD (UINT32_C(1) << 20)
#define STREAK_TICKS 2

#define SAME_FIELD(field) \
    (offsetof(struct cache_cell, field) == offsetof(struct poold_shared_cell_, field))
static_assert(POOLD_CELLS_ == CACHE_CELLS && +POOLD_CELL_IDLE_ == +CELL_IDLE && SAME_FIELD(state) &&
                  SAME_FIELD(acquired) && SAME_FIELD(acquired_before) && SAME_FIELD(released) &&
                  offsetof(poold_pool, caches) == POOLD_CACHES_AT_ && CACHE_UNEARNED == 0,
              "what programs have inlined");

static struct cache *shared_part(const poold_pool *pool, const struct thread_cache *cache)
{
    return &pool->ledger.caches[cache->number - 1];
}

static void consider(poold_pool *pool, struct thread_cache *cache)
{
    uint32_t now = load_relaxed(&pool->ledger.header->tick), ticks = now - cache->streak_since;
    if (cache->inlined.state == CACHE_UNEARNED && cache->threshold && ticks < STREAK_TICKS)
        cache->inlined.state = CACHE_EARNED;
    /* It halves with each tick, so that a thread which is rarely evicted loses little. */
    cache->threshold = ticks < 32 ? cache->threshold >> ticks : 0;
    if (cache->threshold < LEAST_THRESHOLD)
        cache->threshold = LEAST_THRESHOLD;
    cache->streak = 0;
    cache->streak_since = now;
}

void thread_cache_count(poold_pool *pool, size_t count)
{
    struct thread_cache *cache = pool_own_cache(pool);
    if (poold_cache_v2 && pool->may_cache && (cache->streak += (uint32_t)count) >= cache->threshold)
        consider(pool, cache);
}

static void back_off(poold_pool *pool, struct thread_cache *cache)
{
    if (cache->threshold < MOST_THRESHOLD)
        cache->threshold *= 2;
    consider(pool, cache);
    cache->inlined.state = CACHE_UNEARNED;
}

static bool open_cache(poold_pool *pool, struct thread_cache *cache)
{
    const struct ledger *ledger = &pool->ledger;
    struct ledger_context context = pool_context(pool, 0);
    if (!cache->number && load_relaxed(&ledger->header->allows_caches))
        context.own_cache = cache->number = (uint8_t)(cache_claim(&context) + 1);
    if (!cache->number || !cache_open(&context))
        return false;
    cache->inlined.gate = (const uint64_t *)&shared_part(pool, cache)->gate.word;
    cache->inlined.release_step = ledger->generation_unit + CELL_IDLE;
    cache->inlined.slot_size = ledger->geometry.slot_size;
    cache->inlined.state = CACHE_OPEN;
    return true;
}

void thread_cache_give_up(poold_pool *pool)
{
    struct thread_cache *cache = pool_own_cache(pool);
    struct ledger_context context = pool_context(pool, 0);
    caches_evict(&context, UINT64_C(1) << (cache->number - 1));
    for (size_t i = 0; i < CACHE_CELLS; i++)
        cache->inlined.cells[i].state = 0;
    cache->inlined.head = NULL;
    back_off(pool, cache);
}

bool thread_cache_has_counted(poold_pool *pool, poold_handle handle, uint64_t stored)
{
    const struct cache *shared = shared_part(pool, pool_own_cache(pool));
    return atomic_load(&shared->verdicts[(handle >> HANDLE_POOL_BITS) % CACHE_CELLS]) == stored;
}

bool thread_cache_admit(poold_pool *pool, poold_handle handle, uint16_t site)
{
    const struct ledger *ledger = &pool->ledger;
    struct thread_cache *cache = pool_own_cache(pool);
    struct poold_cell_ *cell = poold_cell_of_(&cache->inlined, handle);
    uint64_t bits = handle & ledger->index_field;
    if (cache->inlined.state == CACHE_OPEN && !gate_is_open(&shared_part(pool, cache)->gate)) {
        thread_cache_give_up(pool);
        return false;
    }
    if (cell->state || bits >= __atomic_load_n(&pool->fast.index_limit, __ATOMIC_RELAXED))
        return false;
    uint32_t index = handle_index(ledger, handle);
    uint64_t word = ledger_raw_word(ledger, index);
    if (!poold_fits_(&pool->fast, handle, bits, word, pool->fast.held_offset))
        return false;
    /* A slot that was handed to this thread is wanted back by whoever sent it. */
    bool has_arrived = message_has_arrived(load_relaxed(&ledger->records[index].message), word);
    if (cache->inlined.state == CACHE_EARNED && (has_arrived || !open_cache(pool, cache)))
        back_off(pool, cache);
    if (cache->inlined.state != CACHE_OPEN || has_arrived)
        return false;

    struct ledger_context context = pool_context(pool, site);
    struct cache *shared = shared_part(pool, cache);
    if (!cache_admit(&context, index, word)) {
        slot_retract_evidence(ledger, handle, actor_make(context.owner, site));
        return false;
    }
    *cell =
        (struct poold_cell_){handle + cache->inlined.release_step, ledger_slot_data(ledger, index),
                             cache->inlined.head, (void *)&shared->cells[index % CACHE_CELLS]};
    cache->inlined.head = cell;
    if (!gate_is_open(&shared->gate)) /* an evictor may have passed the cell already */
        thread_cache_give_up(pool);
    return true;
}

size_t thread_cache_acquire(poold_pool *pool, poold_slot *restrict out, size_t count, uint16_t site)
{
    struct poold_cache_ *cache = poold_cache_of_(pool);
    struct poold_cell_ *cell = cache->head;
    if (!cell)
        return 0;
    uint64_t time_and_site = poold_gate_(cache->gate) + (uint64_t)site;
    size_t taken = 0, size = cache->slot_size;
    for (; cell && taken < count; cell = cell->next, taken++) {
        poold_handle handle = cell->state - CELL_IDLE;
        out[taken] = (poold_slot){handle, cell->data, size, 0};
        poold_cell_acquire_(cell, handle, time_and_site);
    }
    cache->head = cell;
    if (poold_gate_(cache->gate))
        return taken;
    thread_cache_give_up(pool);
    size_t counted = 0;
    for (size_t i = 0; i < taken; i++)
        if (thread_cache_has_counted(pool, out[i].handle, out[i].handle))
            out[counted++] = out[i];
    return counted;
}

/* An evictor may have decided some cells before their stores. Those slots are held still. */
static __attribute__((noinline)) int finish_release(poold_pool *pool, const poold_slot *slots,
                                                    size_t count, uint16_t site)
{
    uint64_t step = poold_cache_of_(pool)->release_step;
    int first_error = 0;
    thread_cache_give_up(pool);
    for (size_t i = 0; i < count; i++) {
        if (thread_cache_has_counted(pool, slots[i].handle, slots[i].handle + step))
            continue;
        int error = release_unhooked(pool->client, slots[i].handle, site);
        first_error = first_error ? first_error : error;
    }
    return error_set_code(first_error);
}

size_t thread_cache_release(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site,
                            int *error)
{
    struct poold_cache_ *cache = poold_cache_of_(pool);
    struct poold_cell_ *head = cache->head;
    uint64_t step = cache->release_step, id = pool->id;
    size_t done = 0;
    for (; done < count; done++) {
        poold_handle handle = slots[done].handle;
        struct poold_cell_ *cell = poold_cell_of_(cache, handle);
        if (cell->state != handle || handle_pool(handle) != id)
            break;
        poold_cell_release_(cell, handle, handle + step, site);
        cell->next = head;
        head = cell;
    }
    if (!done)
        return 0;
    cache->head = head;
    if (!poold_gate_(cache->gate))
        *error = finish_release(pool, slots, done, site);
    return done;
}
