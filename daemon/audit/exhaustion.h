/* The `exhausted` event, which waits for a census of its pool so that it can name the holders. */
#pragma once

#include "daemon/clients/client.h"
#include "daemon/pool/pool.h"
#include "proto/writer.h"

/* `count` acquires of `need` slots each have failed. */
void exhaustion_record(struct pool *pool, struct client *client, uint16_t site, uint32_t need,
                       uint64_t count);
/* The keys `limit` and `cause`. True if there is a limit. */
bool put_obstacle(struct writer *writer, struct pool *pool, uint32_t need);
