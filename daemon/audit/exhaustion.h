/* The `exhausted` event, which names the holders: from a snapshot, or else after a census. */
#pragma once

#include "daemon/clients/client.h"
#include "daemon/pool/pool.h"
#include "proto/writer.h"

/* `count` acquires of `need` slots each have failed. `holders` is the client's snapshot, or NULL.
 */
void exhaustion_record(struct pool *pool, struct client *client, uint16_t site, uint32_t need,
                       uint64_t count, const struct snapshot_holder *holders);
/* The keys `limit` and `cause`. True if there is a limit. */
bool put_obstacle(struct writer *writer, struct pool *pool, uint32_t need);
