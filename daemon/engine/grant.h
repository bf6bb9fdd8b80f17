/* Grants the acquires that the daemon makes for clients: takes, prepares and fills the slots, and
 * replies. Large slots are filled in steps, each of which checks that they are still held. */
#pragma once

#include "daemon/engine/waiter.h"

/* Takes all of the waiter's slots, or none. Returns NULL, or else a pool that lacks some. */
struct pool *grant_take(struct waiter *waiter);
/* Gives the taken slots to the client, replies and frees the waiter, now or after filling them. */
void grant_deliver(struct waiter *waiter);
/* Gives the context's owner a slot that the daemon has taken in its own name. It first records the
 * request's key, so that cancelling or repeating the request can find the slot. */
void grant_hand_over(const struct ledger_context *context, uint32_t index, uint64_t request_key);
/* Undoes the taking of a slot whose handle nobody has seen. */
void grant_put_back(struct pool *pool, uint32_t index);
/* Puts back all that the previous daemon granted to a call that is now repeated. Call it first,
 * since the request may now be refused, or name other pools. */
void grant_undo(const struct call *call);
/* Returns true if the slot, which has this word, was granted to the request with this key. */
bool grant_was_for(const struct pool *pool, uint32_t index, uint64_t word, uint64_t request_key);
/* Adds a slot to an array in a reply. */
void grant_put_slot(struct writer *reply, uint64_t handle, bool with_pool, bool with_marks);
