/* Whether new settings will get their huge pages and their locks, asked before any is applied.
 * Nothing is set aside, so the growth itself may still fail. */
#pragma once

#include "daemon/model/pool.h"

/* What the pools so far will add, in bytes. Zero it to begin. */
struct preflight {
    uint64_t huge;
    int64_t locked;
};

/* Adds a pool that is about to get `settings`, after those that have been added before. */
int preflight_add(struct preflight *preflight, const struct pool *pool,
                  const struct pool_settings *settings, struct failure *failure);
