/* Chooses a pool by the size of its slots, and with `auto_size_classes` makes one that fits well.
 *
 * Those have four sizes to each doubling above 64K, so there are at most 56, and no slot is more
 * than a quarter larger than was asked for. They last, but have no memory while they are idle. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* Returns the smallest size class that fits, among those that `client` may write if it is given.
 * Sets *from to a size from which the same pool would be chosen. */
struct pool *pool_by_size(const struct client *client, uint64_t size, uint64_t *from,
                          struct failure *failure);
