/* Arguments that several methods take. Each returns NULL, with the call's failure filled, on any
 * failure so far; so read the plain arguments first. */
#pragma once

#include "daemon/engine/counting_scan.h"
#include "daemon/model/attachment.h"
#include "daemon/net/call.h"

#define NAME_ARGUMENT_SIZE 256

/* The key "pool": a name or an id. */
struct pool *argument_any_pool(struct call *call, struct reader from);
/* The same, for a pool that the client may at least read, or has open. */
struct pool *argument_pool(struct call *call, struct reader from);
/* The same, for a pool that the client has open. */
struct member *argument_member(struct call *call, struct reader from);
struct member *require_member(struct call *call, struct pool *pool);
/* Fails if the client has the pool open read-only. */
int require_writer(struct call *call, struct pool *pool);

/* The start of an object that answers a call with a census. */
struct query {
    struct pending pending;
    struct census census;
};

/* A zeroed object that begins with a struct query, over `pool`, or if that is NULL, over all that
 * the client may see. */
void *query_new(struct call *call, size_t size, struct pool *pool);
/* Over the key "pool", or over all pools without it. */
void *query_new_for_argument(struct call *call, size_t size);
/* Returns DEFERRED. */
int query_start(struct query *query, void (*done)(struct census *census), enum job_queue queue);
/* Sends the reply, and frees the query. */
void query_reply(struct query *query, struct writer *reply);
void query_fail(struct query *query, const struct failure *failure);

static inline void *query_of(struct census *census)
{
    return container_of(census, struct query, census);
}
