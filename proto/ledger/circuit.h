/* A circuit lets slots go round between two threads with no locked instruction. It stands in for a
 * busy queue's ring, and is evicted like a thread cache.
 *
 * Each message has an entry, by its number. A slot joins at its first send, when its word becomes
 * CACHED. Every step takes the oldest entry that is ready for it, so five counts say everything:
 *
 *   resent <= retaken <= freed <= received <= sent
 *      | retaken again |  idle  | the receiver's | queued |
 *
 * The entries and their counts are a *way*. A one-way circuit is for a stream, whose sender retakes
 * the slots that the receiver has freed. A two-way circuit is for requests and replies on two
 * queues. There each thread retakes what it has freed itself, and sends that the other way, so that
 * one slot is enough for both.
 *
 * Each end of a way keeps its counts in one word, and commits a step by storing that (eviction.h).
 * The sender stamps an entry only after it has found the gate open, and the receiver takes only
 * stamped entries. An evictor decides the senders' verdicts before the receivers'. So the verdicts
 * keep the order above, even though a sender reads a count that may not have been committed.
 *
 * Eviction has two parts. Anyone can *drain* a circuit, which writes its slots' words. Only those
 * who have a way's channel can *deliver* it (proto/channel/circuit_delivery.h), which writes the
 * cells of the slots that were queued. Every write of either is a swap from a value that never
 * recurs, so anyone may repeat them at any time. */
#pragma once

#include "proto/ledger/eviction.h"

#define CIRCUITS 8
#define CIRCUIT_ENTRIES 512
/* A sender ends a circuit before it has brought in more slots than this, or sent more messages. */
#define CIRCUIT_MOST_SLOTS (CIRCUIT_ENTRIES - 2)
#define CIRCUIT_MOST_SLOTS_EACH_WAY (CIRCUIT_ENTRIES / 4)
#define CIRCUIT_MOST_SENT (UINT32_C(1) << 29)
/* A CACHED word names a circuit by this plus its number. Lower owners name thread caches. */
#define CIRCUIT_FIRST_OWNER 256

/* The thread that has opened the circuit sends the first way, and receives the second. */
enum {
    WAY_OUT,
    WAY_BACK,
    WAYS
};

/* A sender's word is  retaken:16 | admitted:16 | sent:32,  and a receiver's  freed:32 |
 * received:32. Every message of a slot that it did not admit is one that the sender has resent. */
#define SENT_ONE UINT64_C(1)
#define ADMITTED_ONE (UINT64_C(1) << 32)
#define RETAKEN_ONE (UINT64_C(1) << 48)
#define RECEIVED_ONE UINT64_C(1)
#define FREED_ONE (UINT64_C(1) << 32)

static inline uint32_t sender_sent(uint64_t word)
{
    return (uint32_t)word;
}

static inline uint16_t sender_admitted(uint64_t word)
{
    return (uint16_t)(word / ADMITTED_ONE);
}

static inline uint32_t sender_resent(uint64_t word)
{
    return sender_sent(word) - sender_admitted(word);
}

static inline uint16_t sender_retaken(uint64_t word)
{
    return (uint16_t)(word / RETAKEN_ONE);
}

/* Returns how many slots it has retaken and not yet sent. */
static inline uint16_t sender_holds(uint64_t word)
{
    return (uint16_t)(sender_retaken(word) - sender_resent(word));
}

static inline uint32_t receiver_received(uint64_t word)
{
    return (uint32_t)word;
}

static inline uint32_t receiver_freed(uint64_t word)
{
    return (uint32_t)(word / FREED_ONE);
}

struct circuit_counts {
    uint32_t resent, retaken, freed, received, sent;
};

#define ENTRY_HAS_TAG (UINT32_C(1) << 31)

/* These are all that a receiver reads of a message without a tag, so they are kept small. */
struct circuit_entry {
    _Atomic uint64_t handle; /* which the receiver gets */
    _Atomic uint32_t length; /* with ENTRY_HAS_TAG */
    _Atomic uint32_t stamp;  /* 1 + its number, once it may be received */
};

/* Evidence is a site, plus the gate's age where a slot gets a new holder. */
struct circuit_way {
    _Alignas(128) _Atomic uint64_t sender_word;
    _Alignas(128) _Atomic uint64_t receiver_word;
    _Alignas(128) struct circuit_entry entries[CIRCUIT_ENTRIES];
    _Atomic uint32_t retaken[CIRCUIT_ENTRIES]; /* by this way's sender, of its source's entries */
    _Atomic uint32_t released[CIRCUIT_ENTRIES];
    _Atomic uint32_t received[CIRCUIT_ENTRIES];
    _Atomic uint32_t acquired[CIRCUIT_ENTRIES]; /* 0: it has just joined, and its record has that */
    _Atomic uint32_t sent[CIRCUIT_ENTRIES];
    _Atomic uint64_t tags[CIRCUIT_ENTRIES];

    /* These are written when it gets its channel, and when it is evicted. */
    _Atomic uint64_t sender_verdict;
    _Atomic uint64_t receiver_verdict;
    _Atomic uint64_t first_route; /* of the ring's cell 0 */
    _Atomic uint64_t cell_mask;
    _Atomic uint64_t ring_tail;    /* when it got its channel */
    _Atomic uint64_t ring_skipped; /* likewise */
};

struct circuit {
    _Alignas(128) struct gate gate; /* whose owner has opened it */
    _Atomic uint64_t peer; /* epoch:32 | owner:32, while that may write; else the epoch alone */
    _Atomic uint64_t peer_owner;
    _Atomic uint64_t is_two_way;
    _Atomic uint64_t moves_before;
    _Atomic uint64_t moves; /* as in the ledger's header, over all its epochs */
    struct circuit_way ways[WAYS];
};

static_assert(sizeof(struct circuit_way) == 22912 && offsetof(struct circuit, ways) == 128,
              "shared layout");

/* Returns the way whose freed slots this way's sender retakes, and the other way round. */
static inline unsigned way_source(unsigned way, bool is_two_way)
{
    return way ^ is_two_way;
}

/* Says where in a channel's ring a way's messages belong. */
struct circuit_ring {
    uint32_t first_route, cell_mask;
    uint64_t tail, skipped;
};

uint32_t circuits_used(const struct ledger *ledger);

/* ---- For a circuit's ends ---- */

/* Opens a circuit for the context's owner. Returns NULL if none can be had now. */
struct circuit *circuit_open(const struct ledger_context *context, bool is_two_way);
/* A way's sender calls this once, before it names the way in that ring's channel. */
void circuit_set_ring(struct circuit_way *way, const struct circuit_ring *ring);
/* Has a held slot without flags join, once its entry is written. Returns false if it has to be
 * sent in the ordinary way. */
bool circuit_admit(const struct ledger_context *context, uint32_t number, uint32_t index,
                   uint64_t word);
/* Makes the context's owner the opener's peer, unless the epoch is over or has had one. */
bool circuit_join(const struct ledger_context *context, uint32_t number, uint32_t epoch);
/* The opener or the peer says that it has drained the circuit, and written and read its last. Once
 * both have, it may open again. */
void circuit_leave(struct circuit *circuit, bool is_opener);

/* ---- For anyone ---- */

/* Closes and drains the circuit. Returns false if the kernel refused the barrier. */
bool circuit_evict(const struct ledger_context *context, uint32_t number);
/* Says whether it has idle slots, as far as can be told without an eviction. */
bool circuit_has_idle(const struct circuit *circuit);
/* Reads the verdicts of a drained circuit. They are in order, and within the way's entries. */
struct circuit_counts circuit_verdict(const struct circuit *circuit, unsigned way);
uint64_t circuits_count_moves(const struct ledger *ledger);
/* The daemon calls this once a client can no longer write the pool's circuits. */
void circuits_free(const struct ledger_context *context, uint16_t owner);
