/* Saves a pool in the store. startup/restore_pools.c reads it back. */
#pragma once

#include "daemon/model/pool.h"

/* Stores a new pool, with its totals and its descriptors. */
int pool_store(struct pool *pool, struct failure *failure);
/* Updates the stored pool. Call it after a change to its settings or its state. */
void pool_save(struct pool *pool);
