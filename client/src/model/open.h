/* Size classes, for acquiring by size. */
#pragma once

#include "client/src/model/client.h"

/* Asks the daemon only for a size that it has not placed since the pools last changed. */
int pool_for_size(poold_client *client, size_t size, poold_pool **out);
/* Under the catalog lock: has the pool with this id open until the client disconnects. */
int pool_retain_locked(poold_client *client, unsigned id, bool read_only, poold_pool **out);
/* Ends the exchange. */
int pool_open_counted(poold_client *client, struct exchange *open, size_t least_size,
                      poold_pool **out);
/* Opens a pool whose slot is about to arrive. */
int pool_retain(poold_client *client, unsigned id, bool read_only);
/* After E_NOT_OPEN: opens the pool that the daemon named. */
int pool_retain_named(poold_client *client, const struct exchange *exchange, bool read_only);
