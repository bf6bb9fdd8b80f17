/* A query is a call that is answered after a scan of pools. */
#pragma once

#include "daemon/engine/scan.h"
#include "daemon/net/call.h"

/* A method's own state begins with this. */
struct query {
    struct pending pending;
    struct scan scan;
    struct writer reply; /* begun already; the method adds the result's keys */
};

/* Returns a zeroed object that begins with a struct query, or NULL if the call has failed. The scan
 * covers `pool`, or all pools that the client may see if that is NULL. */
void *query_new(struct call *call, size_t size, struct pool *pool);
/* Calls query_new() for the key "pool", or for all pools without it. */
void *query_new_for_argument(struct call *call, size_t size);
/* Starts the scan, and returns DEFERRED. `done` must end the query. */
int query_start(struct query *query, void (*done)(struct scan *scan), enum job_queue queue);
/* These send the reply or the failure, and free the query. */
void query_reply(struct scan *scan);
void query_fail(struct scan *scan, const struct failure *failure);

/* Returns true if the query's client holds the slot that has this word. */
bool query_client_holds(struct scan *scan, uint64_t word);

static inline void *query_of(struct scan *scan)
{
    return container_of(scan, struct query, scan);
}
