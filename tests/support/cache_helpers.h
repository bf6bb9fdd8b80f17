/* These get a thread a cache, and look at a pool's caches without disturbing them, as any report
 * would. The library takes no fast path under ASan, so they are of no use there. */
#pragma once

#include "tests/support/frames_fixture.h"

/* Returns how many of the pool's slots are in caches. */
size_t cache_count(struct user user);
bool cache_has(struct user user, poold_handle handle);
uint64_t cache_barriers(struct user user);
uint32_t cache_tick(struct user user);
/* A new pool is swept at the daemon's next tick, which evicts. */
void cache_await_first_sweep(struct user user);
/* Acquires and releases `count` slots at a time, up to 16, until they are idle in this thread's
 * cache. Returns how many acquires that took. */
uint64_t cache_fill(struct user user, size_t count);
/* Returns a slot that this thread holds from its cache. */
poold_slot cache_take(struct user user);
/* Returns a held slot, whose release will open the cache. */
poold_slot cache_earn(struct user user);
/* Returns the gate of the cache that this thread has, or has had. */
uint64_t *cache_gate(struct user user);
/* Does to this thread's cache what an evictor does first, as if that were stopped right after. */
void cache_close_gate(struct user user);

/* These return the size of this thread's batch if it is in that state, and else 0. */
size_t cache_batch_idle(struct user user);
size_t cache_batch_held(struct user user);
/* Says whether one more round of poold_acquire_many() and poold_release_many() ends the streak. */
bool cache_batch_is_due(struct user user);
/* Acquires and releases `slots` until they are this thread's batch, and no longer. Returns how many
 * acquires that took. */
uint64_t cache_fill_batch(struct user user, poold_slot *slots, size_t count);
