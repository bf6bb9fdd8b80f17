/* From a handle to its pool, and to the words in which errors and reports name it. */
#pragma once

#include "daemon/model/pool.h"

/* NULL unless the pool has a record for the handle. */
struct pool *pool_of_handle(uint64_t handle);
/* The slot that reports name for a handle: a reference's is its parent, or NO_SLOT if that is no
 * longer on record. */
uint32_t shown_index(const struct pool *pool, uint64_t handle);
/* Fills `failure` with an error about a handle, naming its pool and slot. */
int fail_for_handle(struct failure *failure, int error, uint64_t handle);
