/* Meeting a waiter's demands: takes the slots, prepares and fills them, and replies. Large slots
 * are filled in steps, each of which checks that the slot is still the client's. */
#pragma once

#include "daemon/engine/waiter.h"

/* Takes all of its slots and returns NULL, or takes none and returns a pool that lacks some. */
struct pool *grant_take(struct waiter *waiter);
/* Ends and frees the waiter, now or later. */
void grant_deliver(struct waiter *waiter);
/* Gives the party a slot that the daemon has taken in its own name, after noting the request, so
 * that cancelling or repeating that can find the slot. */
void grant_hand_over(const struct ledger_context *context, uint32_t index, uint64_t request);
/* Undoes the taking of a slot whose handle nobody has seen. */
void grant_put_back(struct pool *pool, uint32_t index);
/* The same for all that an earlier daemon granted to a call that is being asked again. Call it
 * first, since the request may now be refused, or name other pools. */
void grant_undo(const struct call *call);
/* Was the slot, which has this word, granted to this request? */
bool grant_was_for(const struct pool *pool, uint32_t index, uint64_t word, uint64_t request);
/* Adds a slot to an array in a reply. */
void grant_put_slot(struct writer *reply, uint64_t handle, bool with_pool, bool with_marks);
