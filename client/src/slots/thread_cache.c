#include "client/src/slots/thread_cache.h"

#include "client/src/model/context.h"
#include "proto/ledger/handoff.h"
#include "proto/ledger/release.h"

#define LEAST_ACQUIRES 1024
#define MOST_THRESHOLD (UINT32_C(1) << 20)
#define STREAK_TICKS 2

#define WORDS_FROM(first, field) \
    ((offsetof(struct cache, field) - offsetof(struct cache, first)) / sizeof(uint64_t))
static_assert(POOLD_CELLS_ == CACHE_CELLS && +POOLD_CELL_IDLE_ == +CELL_IDLE &&
                  POOLD_CACHE_ALIGN_ == _Alignof(struct cache) &&
                  offsetof(struct cache, acquired_before) <= POOLD_CACHE_ALIGN_ &&
                  POOLD_ACQUIRED_BEFORE_ == WORDS_FROM(acquired, acquired_before) &&
                  POOLD_RELEASED_ == WORDS_FROM(acquired, released) &&
                  offsetof(poold_pool, threads) == POOLD_THREADS_AT_ && CACHE_UNEARNED == 0,
              "what programs have inlined");

/* Returns true if it was quick. */
static bool restart(struct streak *streak, const poold_pool *pool, uint32_t least)
{
    uint32_t now = load_relaxed(&pool->ledger.header->tick), ticks = now - streak->since;
    bool is_quick = streak->threshold && ticks < STREAK_TICKS;
    /* It halves with each tick, so that a thread which is rarely evicted loses little. */
    uint32_t threshold = ticks < 32 ? streak->threshold >> ticks : 0;
    *streak = (struct streak){.since = now, .threshold = threshold < least ? least : threshold};
    return is_quick;
}

bool streak_add(struct streak *streak, const poold_pool *pool, size_t count, uint32_t least)
{
    return (streak->length += (uint32_t)count) >= streak->threshold && restart(streak, pool, least);
}

void streak_back_off(struct streak *streak, const poold_pool *pool, uint32_t least)
{
    if (streak->threshold < MOST_THRESHOLD)
        streak->threshold *= 2;
    restart(streak, pool, least);
}

void thread_cache_count(poold_pool *pool, size_t count)
{
    struct pool_thread *own = pool_own(pool);
    if (poold_thread_v2 && pool->may_cache && own->inlined.cache.state == CACHE_UNEARNED &&
        streak_add(&own->streak, pool, count, LEAST_ACQUIRES))
        own->inlined.cache.state = CACHE_EARNED;
}

static void back_off(poold_pool *pool, struct pool_thread *own)
{
    streak_back_off(&own->streak, pool, LEAST_ACQUIRES);
    own->inlined.cache.state = CACHE_UNEARNED;
}

static bool open_cache(poold_pool *pool, struct pool_thread *own)
{
    const struct ledger *ledger = &pool->ledger;
    struct ledger_context context = pool_context(pool, 0);
    if (!own->cache_number && load_relaxed(&ledger->header->allows_caches))
        context.own_cache = own->cache_number = (uint8_t)(cache_claim(&context) + 1);
    if (!own->cache_number || !cache_open(&context))
        return false;
    own->cache = &ledger->caches[own->cache_number - 1];
    own->inlined.cache.release_step = ledger->generation_unit + CELL_IDLE;
    own->inlined.cache.blank.size = ledger->geometry.slot_size;
    own->inlined.cache.state = CACHE_OPEN;
    return true;
}

void thread_cache_give_up(poold_pool *pool)
{
    struct pool_thread *own = pool_own(pool);
    struct ledger_context context = pool_context(pool, 0);
    caches_evict(&context, UINT64_C(1) << (own->cache_number - 1));
    for (size_t i = 0; i < CACHE_CELLS; i++)
        own->inlined.cache.cells[i].state = 0;
    own->inlined.cache.head = NULL;
    own->batch.idle = own->batch.held = 0;
    back_off(pool, own);
}

static uint64_t verdict_on(poold_pool *pool, poold_handle handle)
{
    return atomic_load(&pool_own(pool)->cache->verdicts[cache_cell_of(handle)]);
}

bool thread_cache_has_acquired(poold_pool *pool, poold_handle handle)
{
    return verdict_on(pool, handle) == handle;
}

bool thread_cache_has_released(poold_pool *pool, poold_handle handle)
{
    return verdict_on(pool, handle) == handle + pool->ledger.generation_unit + CELL_IDLE;
}

bool thread_cache_admit(poold_pool *pool, poold_handle handle, uint16_t site)
{
    const struct ledger *ledger = &pool->ledger;
    struct pool_thread *own = pool_own(pool);
    struct poold_cache_ *cache = &own->inlined.cache;
    struct poold_cell_ *cell = poold_cell_of_(cache, handle);
    uint64_t bits = handle & ledger->index_field;
    if (cache->state == CACHE_OPEN && !gate_is_open(&own->cache->gate)) {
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
    if (cache->state == CACHE_EARNED && (has_arrived || !open_cache(pool, own)))
        back_off(pool, own);
    if (cache->state != CACHE_OPEN || has_arrived)
        return false;

    struct ledger_context context = pool_context(pool, site);
    if (!cache_admit(&context, index, word)) {
        slot_retract_evidence(ledger, handle, actor_make(context.owner, site));
        return false;
    }
    *cell =
        (struct poold_cell_){handle + cache->release_step, ledger_slot_data(ledger, index),
                             cache->head, (uint64_t *)&own->cache->acquired[cache_cell_of(handle)]};
    cache->head = cell;
    if (!gate_is_open(&own->cache->gate)) /* an evictor may have passed the cell already */
        thread_cache_give_up(pool);
    return true;
}
