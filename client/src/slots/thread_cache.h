/* The library's side of a thread's cache: earning it, filling it, and giving it up.
 *
 * An eviction costs as much as a thousand acquires. So only a thread that keeps taking back what it
 * has released earns a cache, and each loss doubles what it takes to earn the next. */
#pragma once

#include "client/src/model/pool.h"

/* Call after acquiring `count` slots that this thread had released. */
void thread_cache_count(poold_pool *pool, size_t count);

/* Releases a slot into the cache, which the thread has earned. Returns false, with the slot still
 * held, if that is left to the other paths. The pool's fast path must be open for the site. */
bool thread_cache_admit(poold_pool *pool, poold_handle handle, uint16_t site);
/* Call on finding the gate closed. It empties the cache. */
void thread_cache_give_up(poold_pool *pool);
/* Says whether a state that the thread stored in a slot's cell just before that has counted. */
bool thread_cache_has_counted(poold_pool *pool, poold_handle handle, uint64_t stored);

/* These serve the leading part of a batch from the cache, and return its length. */
size_t thread_cache_acquire(poold_pool *pool, poold_slot *out, size_t count, uint16_t site);
/* If another thread has released one of them meanwhile, this sets *error. */
size_t thread_cache_release(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site,
                            int *error);
