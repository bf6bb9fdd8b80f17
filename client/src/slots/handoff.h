/* This client's side of a hand-off and of an arrival, for tickets and channels alike. Either it
 * makes the transition in a direct pool's ledger, or the daemon makes it (brokered). */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/handoff.h"

static inline struct slot_message message_of_slot(const poold_slot *slot)
{
    return (struct slot_message){slot->handle, slot->size, .tag = slot->tag};
}

/* Call with the result of the ledger's transition. Sets the last error, and returns it. */
int handoff_finish_direct(poold_pool *pool, const struct slot_message *message, int error);
/* Counts a slot that has arrived against per_client_max. */
void arrival_count(poold_pool *pool, poold_handle handle);
/* Call after the ledger's transition. Returns the slot as the program is to see it. */
poold_slot arrival_direct(poold_pool *pool, struct slot_message message);

/* Puts the message into a request, and stops holding its slot. Returns how that was held. */
unsigned handoff_begin_brokered(poold_client *client, struct writer *request,
                                const struct slot_message *message);
/* Runs a request that moves slots, in such a way that the caller learns whether they moved. */
int handoff_run(poold_client *client, struct exchange *exchange, uint16_t site);
/* Call for each message after the exchange: with 0, with the error if this one failed, or with
 * E_PENDING if it was not tried. Holds the slot again if it has not moved, and returns `error`. */
int handoff_finish_brokered(poold_client *client, const struct slot_message *message,
                            unsigned held_as, uint16_t site, int error);
/* Takes the "slots" of a reply that hands some to this client, and sets *count. */
int arrival_brokered(poold_client *client, struct exchange *exchange, poold_slot *out,
                     size_t capacity, size_t *count);
