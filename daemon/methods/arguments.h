/* Arguments that several methods take. Each returns NULL, with the call's failure filled, on any
 * failure so far; so read the plain arguments first. */
#pragma once

#include "daemon/model/attachment.h"
#include "daemon/model/endpoint.h"
#include "daemon/net/call.h"

#define NAME_ARGUMENT_SIZE 256

/* The key "pool": a name or an id. */
struct pool *argument_any_pool(struct call *call, struct reader from);
/* The same, for a pool that the client may at least read, or has open. */
struct pool *argument_pool(struct call *call, struct reader from);
/* The same, for a pool that the client has open. */
struct attachment *argument_attachment(struct call *call, struct reader from);
struct attachment *require_attachment(struct call *call, struct pool *pool);
/* Fails if the client has the pool open read-only. */
int require_writer(struct call *call, struct pool *pool);

/* By the key "endpoint". NULL, with the call's failure filled, on any failure so far. */
struct endpoint *endpoint_from_request(struct call *call);
