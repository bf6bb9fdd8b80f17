/* Chooses a pool by the size of its slots. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* The smallest size class that fits, and that `client` may write if it is given. *from is the least
 * size for which it is that. */
struct pool *pool_by_size(const struct client *client, uint64_t size, uint64_t *from,
                          struct failure *failure);
