/* Does the daemon's part in a pool's thread caches and circuits; see proto/ledger/cache.h. */
#pragma once

#include "daemon/model/pool.h"
#include "proto/channel/channel.h"

/* Returns the size of the ledger's memory. The pool's `has_caches` must be set. */
size_t caches_ledger_size(const struct pool *pool);
/* Call this once the pool is registered. */
void caches_attach(struct pool *pool);
/* Publishes whether threads may have caches, and empties them if not. Call it after a change to the
 * pool's features or settings, or to `clients_that_cannot_evict`. */
void caches_publish(struct pool *pool);
void caches_on_tick(struct pool *pool);
/* Call this once the client can no longer write the ledger. */
void caches_forget_client(struct pool *pool, uint16_t owner);
/* Call this before looking at a queue's ring, or changing who may use it and how. */
void caches_end_circuit(const struct channel_view *view);
