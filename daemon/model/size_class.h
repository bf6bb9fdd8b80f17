/* Chooses a pool by the size of its slots. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* Returns the smallest size class that fits, among those that `client` may write if it is given.
 * Sets *from to the least size for which the same pool would be chosen. */
struct pool *pool_by_size(const struct client *client, uint64_t size, uint64_t *from,
                          struct failure *failure);
