/* The `exhausted` event, which names the holders: from a snapshot, or else after a census. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* What an acquire wanted, and did not get. */
struct shortage {
    uint32_t need;
    bool is_over_quota; /* it was per_client_max that refused it */
};

/* `count` such acquires have failed. `holders` is the client's snapshot, or NULL. */
void exhaustion_record(struct pool *pool, struct client *client, uint16_t site,
                       struct shortage shortage, uint64_t count,
                       const struct snapshot_holder *holders);
/* The keys `limit` and `cause`. True if there is a limit. */
bool put_obstacle(struct writer *writer, struct pool *pool, uint32_t need);
