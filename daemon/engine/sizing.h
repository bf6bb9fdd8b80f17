/* Decides when a pool grows and shrinks: on demand, ahead of need, on request, and to make room in
 * the memory budget for another pool. resize.h does the work. */
#pragma once

#include "daemon/model/pool.h"

/* Says what stops a pool from growing. */
struct growth_obstacle {
    const char *limit; /* "max_slots", "memory_budget" or "memory" */
    char cause[sizeof(struct failure)];
};

/* A pool's resize requests are carried out one at a time, in the order given. */
struct resize_request {
    struct list link;
    enum {
        RESIZE_GROW_TO,
        RESIZE_FILL_GAPS,
        RESIZE_TRIM_TO,
        RESIZE_TRIM_BY,
    } kind;
    uint32_t slots;
    unsigned trim_flags;
    bool started;
    uint32_t changed; /* slots added or given up */
    /* `failure` is NULL on success. This may free the request. */
    void (*done)(struct resize_request *request, struct pool *pool, const struct failure *failure);
    void *data; /* for `done` */
};

void sizing_request(struct pool *pool, struct resize_request *request);
void sizing_run_requests(struct pool *pool);
void sizing_cancel_requests(struct pool *pool);
/* Grows the pool to its `slots` setting if it has fewer. A failure is only logged. */
void sizing_restore_minimum(struct pool *pool);

/* Makes room for at least `need` more slots, and `preferred` if it can. Returns true if work is
 * under way, after which the pool is scheduled. Otherwise `obstacle` says why not. */
bool sizing_grow(struct pool *pool, uint64_t need, uint64_t preferred,
                 struct growth_obstacle *obstacle);
/* Call this for each acquire or resize that may need growth, so that every pool is asked again. */
void sizing_new_attempt(void);
/* Grows the pool for `min_idle`, and after a poold_try_acquire() has found no slot. */
void sizing_grow_ahead(struct pool *pool);
/* Returns true, with the obstacle, if the pool could not add `need` slots now. Changes nothing. */
bool sizing_is_blocked(struct pool *pool, uint64_t need, struct growth_obstacle *obstacle);

/* Returns true if `need` more slots would fit the budget once other pools gave all they can. */
bool sizing_can_afford(const struct pool *pool, uint64_t need);
/* Fails unless a channel of that size would fit the budget once the pools gave all they can. */
int sizing_check_new_channel(uint64_t bytes, struct failure *failure);
/* Trims idle slots while the budget is exceeded, as when it was lowered. The tick calls it. */
void sizing_enforce_budget(void);

/* Returns false while a client has pinned the pool, and always with huge pages. */
bool sizing_can_trim(const struct pool *pool);
/* Trims `count` idle slots, less one that is spared, unless the pool is busy. The pool's counters
 * must be fresh. */
void sizing_trim_surplus(struct pool *pool, uint32_t count);
/* Starts to give back stray pages, also in a pinned pool. Returns false if the pool is busy. */
bool sizing_give_back_strays(struct pool *pool);
