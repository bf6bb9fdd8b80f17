/* Whether new settings will get their huge pages and their locks, asked before any is applied.
 * Nothing is set aside, so the growth itself may still fail. */
#pragma once

#include "daemon/model/pool.h"

/* Sums the bytes of huge pages and of locks that new settings will add. It starts zeroed. */
struct preflight {
    uint64_t huge;
    int64_t locked;
};

/* Fails if the pool could not get the huge pages or the locks for `settings`, on top of the pools
 * added before. Nothing is set aside, so the growth itself may still fail. */
int preflight_add(struct preflight *preflight, const struct pool *pool,
                  const struct pool_settings *settings, struct failure *failure);
