/* What goes with a hand-off that the daemon makes for a client: leases, quotas and errors. */
#pragma once

#include "daemon/model/intent.h"
#include "daemon/model/pool.h"

/* A pool that the client must open before it can hold the slot and its parts; or NULL. Of `handle`,
 * only the index counts. */
struct pool *arrival_unopened(struct client *client, struct pool *pool, uint64_t handle);
/* E_NOT_OPEN, with the keys that name the pool. */
int fail_for_unopened(struct failure *failure, const struct pool *pool, struct writer *keys);
/* Call when the client has been given the handle. */
void arrival_conclude(struct client *client, uint64_t handle);

/* The keys `handle`, `length` and `tag`. */
struct slot_message message_from_request(struct reader from);
/* E_INVALID, which is audited, if the handle is of no pool. */
int handoff_context(struct client *client, uint64_t handle, uint16_t site,
                    struct ledger_context *out);
/* Ends the deed's step, and passes on the result of handing the slot on. */
int handoff_conclude(struct client *client, struct intent *intent, uint64_t handle, int error);
int fail_for_message(struct failure *failure, int error, const struct slot_message *message);
