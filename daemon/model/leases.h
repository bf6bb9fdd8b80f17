/* Gives out leases on a pool's slots. All of a client's have one number, which is in the store
 * before the first of them leaves the daemon.
 *
 * The kernel walks all of a file's leases twice to add one. So a crowded pool has one ready for the
 * next client that has no number yet, and that client takes the number with it. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* Returns a leased descriptor of the slots, or a negative error. */
int lease_take(struct client *client, struct pool *pool, bool read_only, struct failure *failure);
/* Says whether any of the client's descriptors of the pool is still open or mapped. */
bool lease_is_held(const struct client *client, const struct pool *pool);
/* Makes the leases that lease_take() has asked for. Call it once the replies have been sent. */
void leases_prepare(struct pool *pool);
/* Call it when the pool has lost an attachment. */
void leases_drop_unless_crowded(struct pool *pool);
