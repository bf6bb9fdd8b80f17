/* Creates pools, changes their settings and removes them. */
#pragma once

#include "daemon/model/pool.h"

void pool_change_settings(struct pool *pool, const struct pool_settings *settings);
/* A pool with no slots yet, which is `starting`. */
struct pool *pool_create(const char *name, const struct pool_settings *settings,
                         struct failure *failure);
/* Takes it out of service, fails those who wait for it, and drops the table's reference. */
void pool_remove(struct pool *pool);
