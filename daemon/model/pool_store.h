/* Saves a pool in the store. startup/restore_pools.c reads it back. */
#pragma once

#include "daemon/model/pool.h"

/* For a new pool: its totals, its descriptors and its record. */
int pool_store(struct pool *pool, struct failure *failure);
/* Call after a change to its settings or its standing. */
void pool_save(struct pool *pool);
