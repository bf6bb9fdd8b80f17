/* A call that is answered after a counting scan. */
#pragma once

#include "daemon/engine/counting_scan.h"
#include "daemon/net/call.h"

/* The start of an object that answers a call with a census. */
struct query {
    struct pending pending;
    struct counting_scan counting;
};

/* A zeroed object that begins with a struct query, over `pool`, or if that is NULL, over all that
 * the client may see. */
void *query_new(struct call *call, size_t size, struct pool *pool);
/* Over the key "pool", or over all pools without it. */
void *query_new_for_argument(struct call *call, size_t size);
/* Returns DEFERRED. */
int query_start(struct query *query, void (*done)(struct counting_scan *counting),
                enum job_queue queue);
/* Sends the reply, and frees the query. */
void query_reply(struct query *query, struct writer *reply);
void query_fail(struct query *query, const struct failure *failure);

static inline void *query_of(struct counting_scan *counting)
{
    return container_of(counting, struct query, counting);
}
