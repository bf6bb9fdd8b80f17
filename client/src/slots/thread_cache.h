/* The library's side of a thread's cache: earning it, filling it, and giving it up.
 *
 * An eviction costs as much as a thousand acquires. So only a thread that keeps taking back what it
 * has released earns a cache, and each loss doubles what it takes to earn the next. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/cache.h"

/* Adds to a streak. Returns true if that has reached its threshold, at least `least`, quickly. */
bool streak_add(struct streak *streak, const poold_pool *pool, size_t count, uint32_t least);
/* Starts it again, with twice the threshold. */
void streak_back_off(struct streak *streak, const poold_pool *pool, uint32_t least);

/* Call after acquiring `count` slots that this thread had released. */
void thread_cache_count(poold_pool *pool, size_t count);

/* Releases a slot into the cache, which the thread has earned. Returns false, with the slot still
 * held, if that is left to the other paths. The pool's fast path must be open for the site. */
bool thread_cache_admit(poold_pool *pool, poold_handle handle, uint16_t site);
/* Call on finding the gate closed. It empties the cache. */
void thread_cache_give_up(poold_pool *pool);
/* These say whether the step that the thread stored just before that has counted. */
bool thread_cache_has_acquired(poold_pool *pool, poold_handle handle);
bool thread_cache_has_released(poold_pool *pool, poold_handle handle);
