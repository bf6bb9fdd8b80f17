/* Does the checks, quota counts and errors of the hand-offs that the daemon makes for a client. */
#pragma once

#include "daemon/model/intent.h"
#include "daemon/model/pool.h"

/* Returns a pool that the client must open before it can hold the slot and its parts, or NULL. Only
 * the index of `handle` is used. */
struct pool *handoff_unopened_pool(struct client *client, struct pool *pool, uint64_t handle);
/* Fails with E_NOT_OPEN, and writes the keys that name the pool. */
int fail_for_unopened(struct failure *failure, const struct pool *pool, struct writer *keys);
/* Counts a slot that has arrived against the client's quota. */
void handoff_count_arrival(struct client *client, uint64_t handle);

/* Reads the keys `handle`, `length` and `tag`. */
struct slot_message message_from_request(struct reader from);
/* Gives the context for the handle's pool. If it has none, audits that and returns E_INVALID. */
int handoff_context(struct client *client, uint64_t handle, uint16_t site,
                    struct ledger_context *out);
/* Ends the intent's step and updates the quota after a hand-off. Returns `error`, its result. */
int handoff_finish(struct client *client, struct intent *intent, uint64_t handle, int error);
int fail_for_message(struct failure *failure, int error, const struct slot_message *message);
