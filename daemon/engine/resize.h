/* Commits and gives back a pool's memory, on a worker thread, one change at a time.
 *
 * Growth fills the lowest gaps, and commits memory before it marks slots free. A trim goes from the
 * top, and swaps slots to ABSENT before it punches their pages. So there are gaps below the
 * frontier only while no never-used slot is left, and the frontier stays the pool's peak. */
#pragma once

#include "daemon/model/pool.h"

enum {
    TRIM_WHOLE_PAGES = 1,   /* only slots whose going frees memory */
    TRIM_SPARE_CREATED = 2, /* not slots that await a destroy hook */
};

/* `failure` is NULL on success. `changed` counts slots. */
typedef void resize_done_fn(struct pool *pool, uint32_t changed, const struct failure *failure);

/* Describes a growth. `bytes` are those of the pages that it would be the first to touch. */
struct growth {
    uint32_t slots;
    uint64_t bytes;
};

/* Returns the largest growth of up to `count` slots that takes no more than `bytes`. */
struct growth resize_cost(const struct pool *pool, uint32_t count, uint64_t bytes);
/* These measure stray pages (strays.h) among the slots, and find any among the records of slots.
 * A trim of 0 slots gives both back. */
uint64_t resize_stray_bytes(const struct pool *pool);
/* Returns what the committed slots of all pools take, with their records and without huge pages. */
uint64_t resize_machine_bytes(void);
bool resize_has_stray_records(const struct pool *pool);

/* These two fail only if the work cannot start. Its outcome goes to `done`. */
int resize_grow(struct pool *pool, struct growth growth, resize_done_fn *done,
                struct failure *failure);
int resize_trim(struct pool *pool, uint32_t count, unsigned flags, resize_done_fn *done,
                struct failure *failure);
/* Grows the pool on this thread, for the daemon's start. It does not check the machine's memory. */
int resize_grow_now(struct pool *pool, uint32_t count, struct failure *failure);
/* The first works out the extent of a restored pool. The second, which may change the pool, cleans
 * up after a resize that the previous daemon did not finish. */
int resize_restore(struct pool *pool, struct failure *failure);
void resize_resume(struct pool *pool);

/* Locks or unlocks what is committed. */
int resize_lock(struct pool *pool, bool locked, struct failure *failure);
