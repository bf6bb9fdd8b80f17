/* Creates pools, changes their settings and removes them. */
#pragma once

#include "daemon/model/pool.h"

void pool_change_settings(struct pool *pool, const struct pool_settings *settings);
/* Returns a pool that is `starting`, and has no slots yet. */
struct pool *pool_create(const char *name, const struct pool_settings *settings,
                         struct failure *failure);
/* Takes the pool out of service, fails its waiters, and drops the table's reference. */
void pool_remove(struct pool *pool);
