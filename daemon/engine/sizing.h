/* When a pool grows and shrinks: on demand, ahead of need, on request, and to make room in the
 * memory budget for another pool. */
#pragma once

#include "daemon/model/pool.h"

/* What keeps a pool from growing. */
struct growth_obstacle {
    const char *limit; /* "max_slots", "memory_budget" or "memory" */
    char cause[sizeof(struct failure)];
};

/* A request for a size. Orders are carried out one at a time, in the order given. */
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
    /* `failure` is NULL on success. May free the order. */
    void (*done)(struct resize_request *request, struct pool *pool, const struct failure *failure);
};

void sizing_request(struct pool *pool, struct resize_request *request);
void sizing_run_requests(struct pool *pool);
void sizing_cancel_requests(struct pool *pool);
/* Grows it to `slots` if it has fewer; a failure is only logged. */
void sizing_restore_minimum(struct pool *pool);

/* Makes room for at least `need` more slots, and `wish` if it can. True if something is under way,
 * after which the pool is poked; otherwise `obstacle` says why not. */
bool sizing_grow(struct pool *pool, uint64_t need, uint64_t preferred,
                 struct growth_obstacle *obstacle);
/* Call for each new request that may need growth: pools that had nothing to give are asked again.
 */
void sizing_new_attempt(void);
/* Serves `min_idle`, and the wishes of poold_try_acquire(). */
void sizing_grow_ahead(struct pool *pool);
/* True, with the obstacle, if it could not add `need` slots now. Changes nothing. */
bool sizing_is_blocked(struct pool *pool, uint64_t need, struct growth_obstacle *obstacle);

/* Would `need` more slots fit the budget, if the other pools gave up all that they can? */
bool sizing_can_afford(const struct pool *pool, uint64_t need);
/* For the tick: trims idle slots while the pools are over a budget that has been lowered. */
void sizing_keep_to_budget(void);

/* Not while a client has pinned it, and never with huge pages. */
bool sizing_can_trim(const struct pool *pool);
/* After a census: gives up `count` idle slots, less one that is promised, unless the pool is busy
 * with something else. */
void sizing_trim_surplus(struct pool *pool, uint32_t count);
