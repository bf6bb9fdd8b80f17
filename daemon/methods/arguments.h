/* Reads the arguments that several methods take. Those that return an object return NULL if the
 * call has failed so far, so read the plain arguments first. */
#pragma once

#include "daemon/model/attachment.h"
#include "daemon/model/endpoint.h"
#include "daemon/net/call.h"

#define NAME_ARGUMENT_SIZE 256

/* Returns the pool that the key "pool" gives by name or by id. */
struct pool *argument_any_pool(struct call *call, struct reader from);
/* Returns that pool only if the client may read it, or has it open. */
struct pool *argument_pool(struct call *call, struct reader from);
/* Works like argument_pool(), and refuses a pool that is being destroyed. */
struct pool *argument_serving_pool(struct call *call);
/* These return the client's attachment to the pool, which must be open. */
struct attachment *argument_attachment(struct call *call);
struct attachment *require_attachment(struct call *call, struct pool *pool);
/* Fails if the client has the pool open read-only. */
int require_writer(struct call *call, struct pool *pool);
/* Fails with E_NOT_OPEN, and the keys that name the pool. */
int call_fail_for_unopened(struct call *call, const struct pool *pool);
/* Returns the channel that the key "channel" names, if the client may read it. It returns NULL,
 * without a failure, if the key is absent. */
struct channel *argument_channel(struct call *call);
/* Returns the client's endpoint that the key "endpoint" gives. */
struct endpoint *argument_endpoint(struct call *call);

/* Reads a map of settings, spelled as in the config file, into `object` through `table`. Returns a
 * bit for each key that was set, and describes them in `text` as "key=value key=value". */
uint64_t definition_read(struct reader given, const struct key_table *table, void *object,
                         const char *section, char *text, size_t size);
/* Describes the settings' `keys` in the same form. Returns `text`. */
const char *definition_text(const struct pool_settings *settings, uint64_t keys, char *text,
                            size_t size);
/* Reads "retain_for". */
enum pool_use argument_pool_use(struct call *call);
