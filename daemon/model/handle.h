/* Finds a handle's pool, and names its slot in errors and reports. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* Returns NULL unless the handle's pool exists and has a record for it. */
struct pool *pool_of_handle(uint64_t handle);
bool client_holds(const struct client *client, uint64_t handle);
/* Returns the slot that reports name for a handle. For a reference that is its parent, or NO_SLOT
 * if the parent is no longer recorded. */
uint32_t handle_shown_index(const struct pool *pool, uint64_t handle);
/* Fills `failure` with an error about a handle, naming its pool and slot. */
int fail_for_handle(struct failure *failure, int error, uint64_t handle);
