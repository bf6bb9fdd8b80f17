/* A query is a call that is answered after a scan of pools. */
#pragma once

#include "daemon/engine/counting_scan.h"
#include "daemon/net/call.h"

/* A method's own state begins with this. */
struct query {
    struct pending pending;
    struct counting_scan counting;
};

/* Returns a zeroed object that begins with a struct query, or NULL if the call has failed. The scan
 * covers `pool`, or all pools that the client may see if that is NULL. */
void *query_new(struct call *call, size_t size, struct pool *pool);
/* Calls query_new() for the key "pool", or for all pools without it. */
void *query_new_for_argument(struct call *call, size_t size);
/* Starts the scan, and returns DEFERRED. `done` must end the query. */
int query_start(struct query *query, void (*done)(struct counting_scan *counting),
                enum job_queue queue);
/* These send the reply or the failure, and free the query. */
void query_reply(struct query *query, struct writer *reply);
void query_fail(struct query *query, const struct failure *failure);

static inline void *query_of(struct counting_scan *counting)
{
    return container_of(counting, struct query, counting);
}

/* Returns true if the query's client holds the slot that has this word. */
bool query_client_holds(struct counting_scan *counting, uint64_t word);
void reply_empty(struct counting_scan *counting);
