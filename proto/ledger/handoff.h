/* A slot between two holders.
 *
 *   HELD -> BUSY -> OFFERED -> HELD      by a ticket
 *   HELD -> SENDING [-> QUEUED] -> HELD  through a channel; see channel.h
 *
 * Departing ends the handle and keeps the generation. Arriving is one swap to the next generation,
 * so exactly one claimant wins. The length, the tag and the evidence are written between the two,
 * when nobody else has the record. All of this holds for references too. */
#pragma once

#include "proto/ledger/acquire.h"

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
    uint64_t parcel, tag, journey, released;
};

static inline bool parcel_has_arrived(uint64_t parcel, uint64_t word)
{
    return parcel & PARCEL_ARRIVED && evidence_is_about(parcel, word_generation(word));
}

/* Another client wrote it, so it is bounded here. */
static inline uint32_t parcel_length(const struct ledger *ledger, uint64_t parcel)
{
    uint32_t length = (uint32_t)parcel & ~PARCEL_ARRIVED;
    return length < ledger->geometry.slot_size ? length : (uint32_t)ledger->geometry.slot_size;
}

/* What follows the swap of a departure whose index and words are filled in. */
static inline void record_departure(const struct ledger *ledger, const struct parcel *parcel,
                                    uint16_t site, struct departure *departure)
{
    struct record *record = &ledger->records[departure->index];
    uint64_t generation = word_generation(departure->word);
    departure->length = (uint32_t)parcel->length;
    departure->parcel = load_relaxed(&record->parcel);
    departure->released = load_relaxed(&record->released);
    departure->tag = load_relaxed(&record->tag);
    departure->journey = load_relaxed(&record->journey);
    bool arrived = parcel_has_arrived(departure->parcel, departure->word);
    struct journey journey = {
        .origin = arrived
                      ? journey_of(departure->journey).origin
                      : evidence_trace(load_relaxed(&record->acquired[generation & 1]), generation),
        .sender = trace_make(word_owner(departure->held), site)};

    store_relaxed(&record->parcel, departure->length);
    /* Release: share_further() must find the word swapped if it has read the new tag, and
     * slot_journey() and reports take the store before each of the others as done. */
    if (!parcel->keeps_tag || !arrived)
        store_release(&record->tag, parcel->keeps_tag ? 0 : parcel->tag);
    store_release(&record->journey, journey_word(journey));
    store_release(&record->released, evidence_of_owner(departure->held, site_handed(site)));
}

/* What follows the swap of an arrival to `held`. */
static inline struct parcel record_arrival(const struct ledger *ledger, uint32_t index,
                                           uint64_t held, uint16_t site)
{
    struct record *record = &ledger->records[index];
    uint32_t length = parcel_length(ledger, load_relaxed(&record->parcel));
    /* Release: passes the sender's journey on to slot_journey(). */
    store_release(&record->parcel, evidence_make(held, length | PARCEL_ARRIVED));
    record_acquire(ledger, record, held, site_handed(site));
    return (struct parcel){handle_make(ledger, index, held), length,
                           .tag = load_relaxed(&record->tag)};
}

static inline void ledger_count_moves(const struct ledger *ledger, uint16_t owner, uint64_t count)
{
    atomic_fetch_add_explicit(&ledger->header->moves[owner % MOVE_COUNTERS].count, count,
                              memory_order_relaxed);
}

/* HELD -> `state`, which is BUSY or SENDING. Fails as slot_verify_giving() does, and with E_LIMIT
 * for a length beyond the slot. */
int slot_depart(const struct party *party, const struct parcel *parcel, unsigned state,
                struct departure *departure);
void slot_undo_departure(const struct party *party, const struct departure *departure);
/* Takes a slot in transit that has this word. False if another was quicker. */
bool slot_arrive(const struct party *party, uint32_t index, uint64_t word, struct parcel *out);
/* What follows its swap from `word` to `held`. The daemon's successor may do that again. */
struct parcel slot_finish_arrival(const struct party *party, uint32_t index, uint64_t word,
                                  uint64_t held);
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
