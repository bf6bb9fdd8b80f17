/* Emits the `exhausted` event. The holders that it names come from a snapshot, or from a scan. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"

/* Says what an acquire wanted, and did not get. */
struct shortage {
    uint32_t need;
    bool is_over_quota; /* it was per_client_max that refused it */
};

/* Records `count` such failed acquires. `holders` is the client's snapshot, or NULL. */
void exhaustion_record(struct pool *pool, struct client *client, uint16_t site,
                       struct shortage shortage, uint64_t count,
                       const struct snapshot_holder *holders);
/* Writes the keys `limit` and `cause`. Returns true if a limit stops the pool from growing. */
bool put_growth_obstacle(struct writer *writer, struct pool *pool, uint32_t need);
