/* Batches in a thread's cache. They are served cell by cell at first. If a thread keeps releasing
 * just what it has acquired, those slots become the cache's batch (proto/ledger/cache.h), which
 * takes one step for all. Any other use of them evicts the cache, so each such batch doubles the
 * streak that the next one needs.
 *
 * All of these need a site that the pool allows. */
#pragma once

#include <string.h>

#include "client/src/slots/thread_cache.h"

/* These serve the leading slots, and return how many. */
size_t cached_acquire_many(poold_pool *pool, poold_slot *out, size_t count, uint16_t site);
/* If another thread has released one of them meanwhile, this sets *error. */
size_t cached_release_many(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site,
                           int *error);

/* Call one of these on finding the gate closed after storing the steps of these slots. The first
 * moves those that count to the front, and returns how many. The second releases the others. */
size_t cached_settle_acquires(poold_pool *pool, poold_slot *slots, size_t count);
int cached_settle_releases(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site);

/* These two take the whole batch in one step, and return what has become of that. */

ALWAYS_INLINE int cached_acquire_whole(poold_pool *pool, poold_slot *restrict out, size_t count,
                                       uint16_t site)
{
    typedef uint64_t pair __attribute__((vector_size(16)));
    struct pool_thread *own = pool_own(pool);
    struct cached_batch *batch = &own->batch;
    if (!count || count != batch->idle)
        return POOLD_NOT_MADE_;
    struct cache *cache = own->cache;
    const uint64_t *gate = (const uint64_t *)&cache->gate.word;
    uint64_t added = batch->added += pool->ledger.generation_unit;
    batch->idle = 0;
    batch->held = (uint32_t)count;
    store_relaxed(&cache->batch_acquired_before, load_relaxed(&cache->batch_acquired));
    store_release(&cache->batch_acquired, added + site + poold_gate_(gate)); /* as for a cell */
    bool is_open = poold_gate_(gate);
    char rest[sizeof *out - sizeof(pair)];
    memcpy(rest, (const char *)&own->inlined.cache.blank + sizeof(pair), sizeof rest);
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        pair start;
        memcpy(&start, batch->slots[i], sizeof start);
        start += (pair){added, 0};
        memcpy(&out[i], &start, sizeof start);
        memcpy((char *)&out[i] + sizeof start, rest, sizeof rest);
    }
    return is_open ? POOLD_MADE_ : POOLD_CACHE_IN_DOUBT_;
}

ALWAYS_INLINE int cached_release_whole(poold_pool *pool, const poold_slot *slots, size_t count,
                                       uint16_t site)
{
    struct pool_thread *own = pool_own(pool);
    struct cached_batch *batch = &own->batch;
    if (count != batch->held)
        return POOLD_NOT_MADE_;
    uint64_t added = batch->added;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        poold_handle joined;
        memcpy(&joined, batch->slots[i], sizeof joined);
        if (POOLD_RARELY_(slots[i].handle - joined != added))
            return POOLD_NOT_MADE_;
    }
    struct cache *cache = own->cache;
    batch->idle = (uint32_t)count;
    batch->held = 0;
    store_release(&cache->batch_released, added + site); /* as for a cell */
    return poold_gate_((const uint64_t *)&cache->gate.word) ? POOLD_MADE_ : POOLD_CACHE_IN_DOUBT_;
}
