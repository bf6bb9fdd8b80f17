/* Hands a slot off from one holder to the next.
 *
 *   HELD -> BUSY -> OFFERED -> HELD      by a ticket
 *   HELD -> SENDING [-> QUEUED] -> HELD  through a channel; see channel.h
 *
 * The hand-off ends the handle and leaves the generation unchanged. The arrival is one swap to the
 * next generation, so exactly one claimant wins. The length, the tag and the evidence are written
 * between the two, when nobody else has the record. References are handed off in the same way. */
#pragma once

#include "proto/ledger/acquire.h"

struct slot_message {
    uint64_t handle;
    uint64_t length;
    uint64_t tag;
    bool reuses_tag; /* send the tag that the slot arrived with, or 0 */
};

/* Holds what slot_undo_handoff() needs. */
struct handoff {
    uint32_t index;
    uint32_t length;
    uint64_t word; /* the slot's word now */
    uint64_t held; /* its word before the hand-off; the fields below are from then too */
    uint64_t message, tag, provenance, released;
};

static inline bool message_has_arrived(uint64_t message, uint64_t word)
{
    return message & MESSAGE_ARRIVED && evidence_is_about(message, word_generation(word));
}

/* Returns the length, capped at the slot's size because another client wrote it. */
static inline uint32_t message_length(const struct ledger *ledger, uint64_t message)
{
    uint32_t length = (uint32_t)message & ~MESSAGE_ARRIVED;
    return length < ledger->geometry.slot_size ? length : (uint32_t)ledger->geometry.slot_size;
}

/* Writes the message and the evidence after a hand-off's swap. The index and words must be set. */
static inline void record_handoff(const struct ledger *ledger, const struct slot_message *message,
                                  uint16_t site, struct handoff *handoff)
{
    struct record *record = &ledger->records[handoff->index];
    uint64_t generation = word_generation(handoff->word);
    handoff->length = (uint32_t)message->length;
    handoff->message = load_relaxed(&record->message);
    handoff->released = load_relaxed(&record->released);
    handoff->tag = load_relaxed(&record->tag);
    handoff->provenance = load_relaxed(&record->provenance);
    bool arrived = message_has_arrived(handoff->message, handoff->word);
    struct provenance provenance = {
        .origin = arrived
                      ? provenance_of(handoff->provenance).origin
                      : evidence_actor(load_relaxed(&record->acquired[generation & 1]), generation),
        .sender = actor_make(word_owner(handoff->held), site)};

    store_relaxed(&record->message, handoff->length);
    /* Release, so that a reader of each of these sees everything before it: share_further() then
     * finds the word swapped, slot_provenance() the new message, and a report the provenance. */
    if (!message->reuses_tag || !arrived)
        store_release(&record->tag, message->reuses_tag ? 0 : message->tag);
    store_release(&record->provenance, provenance_word(provenance));
    store_release(&record->released, evidence_of_owner(handoff->held, site_handed(site)));
}

/* Writes the evidence after an arrival's swap to `held`, and returns the message. */
static inline struct slot_message record_arrival(const struct ledger *ledger, uint32_t index,
                                                 uint64_t held, uint16_t site)
{
    struct record *record = &ledger->records[index];
    uint32_t length = message_length(ledger, load_relaxed(&record->message));
    /* Release: publishes the sender's provenance to slot_provenance(). */
    store_release(&record->message, evidence_make(held, length | MESSAGE_ARRIVED));
    record_acquire(ledger, record, held, site_handed(site));
    return (struct slot_message){handle_make(ledger, index, held), length,
                                 .tag = load_relaxed(&record->tag)};
}

static inline void ledger_count_moves(const struct ledger *ledger, uint16_t owner, uint64_t count)
{
    atomic_fetch_add_explicit(&ledger->header->moves[owner % MOVE_COUNTERS].count, count,
                              memory_order_relaxed);
}

/* Returns the owner id of the client that sent a slot which has arrived, or 0 if it is forgotten.
 */
static inline uint16_t message_sender(const struct ledger *ledger, uint64_t handle)
{
    return actor_owner(
        provenance_of(load_relaxed(&handle_record(ledger, handle)->provenance)).sender);
}

/* Moves a HELD slot to `state`, which is BUSY or SENDING. Fails like slot_verify_giving(), and with
 * E_LIMIT if the length exceeds the slot. */
int slot_begin_handoff(const struct ledger_context *context, const struct slot_message *message,
                       unsigned state, struct handoff *handoff);
void slot_undo_handoff(const struct ledger_context *context, const struct handoff *handoff);
/* Takes the slot in transit that has this word. Returns false if someone else took it first. */
bool slot_arrive(const struct ledger_context *context, uint32_t index, uint64_t word,
                 struct slot_message *out);
/* Does the rest of an arrival after the swap from `word` to `held`. A new daemon may repeat it. */
struct slot_message slot_finish_arrival(const struct ledger_context *context, uint32_t index,
                                        uint64_t word, uint64_t held);
/* Returns the length and the tag that a held slot arrived with, or else its size and 0. */
struct slot_message slot_message(const struct ledger *ledger, uint32_t index, uint64_t word);

int slot_offer(const struct ledger_context *context, const struct slot_message *message,
               uint64_t *ticket);
/* Offers a slot for as long as `keeper` is there, or with NO_KEEPER, for the pool's offer_ttl. */
int slot_offer_tied(const struct ledger_context *context, const struct slot_message *message,
                    uint64_t keeper, uint64_t *ticket);
/* Returns 0 if the ticket is on offer, or else the reason why it cannot be claimed. */
int ticket_classify(const struct ledger *ledger, uint64_t ticket);
const char *ticket_error_text(int error);
/* Claims an offered slot. With `own_only`, fails with E_NOT_OWNER unless the context's owner made
 * the offer. May return ASK_DAEMON. A failed claim is no misuse, since claimants may race. */
int slot_claim(const struct ledger_context *context, uint64_t ticket, bool own_only,
               struct slot_message *out);

/* A ticket is its handle with the top bit flipped, so that neither passes for the other. */
static inline uint64_t ticket_flip(uint64_t handle_or_ticket)
{
    return handle_or_ticket ^ UINT64_C(1) << 63;
}
