/* Committing and giving back a pool's memory, on a worker thread, one change at a time.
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

/* A growth, and the bytes of the pages that it would be the first to touch. */
struct growth {
    uint32_t slots;
    uint64_t bytes;
};

/* The largest growth of up to `count` slots that takes no more than `bytes`. */
struct growth resize_cost(const struct pool *pool, uint32_t count, uint64_t bytes);
/* Has someone touched a gap, and so committed it again? A trim of no slots gives that back. */
bool resize_has_stray_pages(const struct pool *pool);

/* Both fail only if they cannot start. */
int resize_grow(struct pool *pool, struct growth growth, resize_done_fn *done,
                struct failure *failure);
int resize_trim(struct pool *pool, uint32_t count, unsigned flags, resize_done_fn *done,
                struct failure *failure);
/* On this thread, and without a look at the machine's memory: for the start. */
int resize_grow_now(struct pool *pool, uint32_t count, struct failure *failure);
/* For a pool from the store: works out its extent; and then tidies up after a change that was cut
 * short. */
int resize_restore(struct pool *pool, struct failure *failure);
void resize_resume(struct pool *pool);

/* Locks or unlocks what is committed. */
int resize_lock(struct pool *pool, bool locked, struct failure *failure);
