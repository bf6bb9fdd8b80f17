/* What tickets and channels have in common: this client's side of a departure and of an arrival,
 * whether it makes them itself or asks the daemon. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/handoff.h"

static inline struct slot_message message_of_slot(const poold_slot *slot)
{
    return (struct slot_message){slot->handle, slot->size, .tag = slot->tag};
}

poold_slot arrival_direct(poold_pool *pool, struct slot_message message);
/* Passes on what a transition on a direct pool returned, in words. */
int handoff_finish_direct(poold_pool *pool, const struct slot_message *message, int error);

/* Puts a parcel's keys, and takes leave of its slot. Returns what handoff_finish_brokered() needs.
 */
unsigned handoff_begin_brokered(poold_client *client, struct writer *request,
                                const struct slot_message *message);
/* Call for each parcel after the exchange, with the error if it was this one that failed, or with
 * E_PENDING if it was not tried. Passes that on. */
int handoff_finish_brokered(poold_client *client, const struct slot_message *message,
                            unsigned held_as, uint16_t site, int error);

/* Takes the "slots" of a reply that hands some to this client. Sets *count. */
int arrival_brokered(poold_client *client, struct exchange *exchange, poold_slot *out,
                     size_t capacity, size_t *count);
