/* A slot between two holders.
 *
 *   HELD -> BUSY -> OFFERED -> HELD      by a ticket
 *   HELD -> SENDING [-> QUEUED] -> HELD  through a channel; see channel.h
 *
 * Departing ends the handle and keeps the generation. Arriving is one swap to the next generation,
 * so exactly one claimant wins. The length, the tag and the evidence are written between the two,
 * when nobody else has the record. All of this holds for references too. */
#pragma once

#include "proto/party.h"

struct parcel {
    uint64_t handle;
    uint64_t length;
    uint64_t tag;
    bool keeps_tag; /* the one that the slot arrived with, or 0 */
};

/* What undoing a departure needs. */
struct departure {
    uint32_t index;
    uint32_t length;
    uint64_t word; /* now */
    uint64_t held; /* before, as are the rest */
    uint64_t parcel, tag, journey;
};

/* HELD -> `state`, which is BUSY or SENDING. Fails as slot_verify_giving() does, and with E_LIMIT
 * for a length beyond the slot. */
int slot_depart(const struct party *party, const struct parcel *parcel, unsigned state,
                struct departure *departure);
void slot_undo_departure(const struct party *party, const struct departure *departure);
/* Takes a slot in transit that has this word. False if another was quicker. */
bool slot_arrive(const struct party *party, uint32_t index, uint64_t word, struct parcel *out);
/* The length and the tag of a held slot: what it arrived with, or its size and 0. */
struct parcel slot_parcel(const struct ledger *ledger, uint32_t index, uint64_t word);

int slot_offer(const struct party *party, const struct parcel *parcel, uint64_t *ticket);
/* 0 if the ticket is on offer, and else why it cannot be claimed. */
int ticket_judge(const struct ledger *ledger, uint64_t ticket);
const char *ticket_error_text(int error);
/* With `own_only`, E_NOT_OWNER unless the party made the offer. May return ASK_DAEMON. A failed
 * claim is no misuse: claimants may race. */
int slot_claim(const struct party *party, uint64_t ticket, bool own_only, struct parcel *out);

/* A ticket is its handle half a window of generations away, so neither passes for the other. */
static inline uint64_t ticket_flip(uint64_t handle_or_ticket)
{
    return handle_or_ticket ^ UINT64_C(1) << 63;
}
