/* A circuit lets slots go round between one sending and one receiving thread with no locked
 * instruction. It stands in for a busy queue's ring, and is evicted like a thread cache.
 *
 * Each message has an entry, by its number. A slot joins at its first send, when its word becomes
 * CACHED. Every step takes the oldest entry that is ready for it, so five counts say everything:
 *
 *   resent <= retaken <= freed <= received <= sent
 *      | the sender's |  idle  | the receiver's | queued |
 *
 * Each end keeps its counts in one word, and commits a step by storing that (eviction.h). The
 * sender stamps an entry only after it has found the gate open, and the receiver takes only stamped
 * entries. An evictor decides the sender's verdict before the receiver's. So the verdicts keep the
 * order above, even though the sender reads a count that may not have been committed.
 *
 * Eviction has two parts. Anyone can *drain* a circuit, which writes its slots' words. Only those
 * who have the channel can *deliver* it (proto/channel/circuit_delivery.h), which writes the cells
 * of the slots that were queued. Every write of either is a swap from a value that never recurs, so
 * anyone may repeat them at any time. */
#pragma once

#include "proto/ledger/eviction.h"

#define CIRCUITS 8
#define CIRCUIT_ENTRIES 512
/* The sender ends a circuit before it has this many slots, or has sent this many messages. */
#define CIRCUIT_MOST_SLOTS (CIRCUIT_ENTRIES - 2)
#define CIRCUIT_MOST_SENT (UINT32_C(1) << 29)
/* A CACHED word names a circuit by this plus its number. Lower owners name thread caches. */
#define CIRCUIT_FIRST_OWNER 256

/* An end's word has its last count on top, and below that the lengths of the ranges before it. */
#define CIRCUIT_RANGE_BITS 16
#define CIRCUIT_UNDECIDED (UINT64_C(1) << 63) /* plus the epoch, in a verdict */

struct circuit_counts {
    uint32_t resent, retaken, freed, received, sent;
};

static inline uint64_t circuit_sender_word(const struct circuit_counts *counts)
{
    return (uint64_t)counts->sent << 32 | (counts->sent - counts->resent) << CIRCUIT_RANGE_BITS |
           (counts->retaken - counts->resent);
}

static inline uint64_t circuit_receiver_word(const struct circuit_counts *counts)
{
    return (uint64_t)counts->received << 32 | (counts->received - counts->freed);
}

static inline void circuit_read_receiver_word(uint64_t word, struct circuit_counts *counts)
{
    counts->received = (uint32_t)(word >> 32);
    counts->freed = counts->received - (uint16_t)word;
}

/* The sender writes this. A stamp of evidence is a site, plus the gate's age. */
struct circuit_entry {
    _Atomic uint32_t stamp; /* 1 + its number, once it may be received */
    _Atomic uint32_t length;
    _Atomic uint64_t slot; /* generation:40 | index:24, as it was sent */
    _Atomic uint64_t tag;
    _Atomic uint32_t acquired; /* 0: it has just joined, and its record has the evidence */
    _Atomic uint32_t sent_at;
};

/* The receiver writes this. */
struct circuit_receipt {
    _Atomic uint32_t received;
    _Atomic uint32_t released;
};

struct circuit {
    /* These are written when it opens and when it is evicted. The gate's owner is the sender. */
    _Alignas(128) struct gate gate;
    _Atomic uint64_t receiver; /* epoch:32 | owner:32, while that may write; else the epoch alone */
    _Atomic uint64_t verdicts[2]; /* the sender's word, and the receiver's */
    _Atomic uint64_t first_route; /* of the ring's cell 0 */
    _Atomic uint64_t cell_mask;
    _Atomic uint64_t ring_tail;    /* when it opened */
    _Atomic uint64_t ring_skipped; /* likewise */
    _Atomic uint64_t moves_before;
    _Atomic uint64_t moves; /* as in the ledger's header, over all its epochs */
    _Atomic uint64_t receiver_owner;

    _Alignas(128) _Atomic uint64_t sender_word;
    _Alignas(128) _Atomic uint64_t receiver_word;
    _Alignas(128) struct circuit_entry entries[CIRCUIT_ENTRIES];
    struct circuit_receipt receipts[CIRCUIT_ENTRIES];
    _Atomic uint32_t
        retaken[CIRCUIT_ENTRIES]; /* the sender's evidence of acquiring the slot again */
};

static_assert(sizeof(struct circuit) == 22912 && offsetof(struct circuit, entries) == 384,
              "shared layout");

static inline uint32_t circuit_slot_index(uint64_t slot)
{
    return slot & (WORD_GENERATION_ONE - 1);
}

static inline uint64_t circuit_slot_handle(const struct ledger *ledger, uint64_t slot)
{
    return handle_make(ledger, circuit_slot_index(slot), slot);
}

/* Says where in a channel's ring a circuit's messages belong. */
struct circuit_ring {
    uint32_t first_route, cell_mask;
    uint64_t tail, skipped;
};

uint32_t circuits_used(const struct ledger *ledger);

/* ---- For a circuit's ends ---- */

/* Opens a circuit that the context's owner sends on. *number is 1 + that of the one it had last, or
 * 0, and is updated. Returns false if none can be had now. */
bool circuit_open(const struct ledger_context *context, const struct circuit_ring *ring,
                  uint8_t *number);
/* Has a held slot without flags join, once its entry is written. Returns false if it has to be
 * sent in the ordinary way. */
bool circuit_admit(const struct ledger_context *context, uint32_t number, uint32_t index,
                   uint64_t word);
/* Makes the context's owner the receiver, unless the epoch is over or has had one. */
bool circuit_join(const struct ledger_context *context, uint32_t number, uint32_t epoch);
/* The receiver says that it has written its last, so that the circuit may open again. */
void circuit_leave(const struct ledger *ledger, uint32_t number);

/* ---- For anyone ---- */

/* Closes and drains the circuit. Returns false if the kernel refused the barrier. */
bool circuit_evict(const struct ledger_context *context, uint32_t number);
/* Says whether it has idle slots, as far as can be told without an eviction. */
bool circuit_has_idle(const struct circuit *circuit);
/* Reads the verdicts of a drained circuit. They are in order, and within its entries. */
struct circuit_counts circuit_verdict(const struct circuit *circuit);
uint64_t circuits_count_moves(const struct ledger *ledger);
/* The daemon calls this once a client can no longer write the pool's circuits. */
void circuits_free(const struct ledger_context *context, uint16_t owner);
