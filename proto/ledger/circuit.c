#include "proto/ledger/circuit.h"

#include "proto/base/bounds.h"
#include "proto/ledger/release.h"

#define HAS_LEFT (UINT64_C(1) << 31) /* in `receiver` */

uint32_t circuits_used(const struct ledger *ledger)
{
    return ledger->circuits
               ? (uint32_t)at_most(atomic_load(&ledger->header->circuit_frontier), CIRCUITS)
               : 0;
}

/* Both of its last ends must be done with it. After this, no receiver can join the old epoch. */
static bool take_for_reuse(struct circuit *circuit)
{
    uint64_t receiver = atomic_load(&circuit->receiver);
    return !(atomic_load(&circuit->gate.word) & (GATE_UNDRAINED | GATE_UNDELIVERED)) &&
           !(uint16_t)receiver &&
           atomic_compare_exchange_strong(&circuit->receiver, &receiver, receiver | HAS_LEFT);
}

static bool claim(const struct ledger_context *context, uint8_t *number)
{
    const struct ledger *ledger = context->ledger;
    if (*number && take_for_reuse(&ledger->circuits[*number - 1]))
        return true;
    if (*number)
        atomic_store(&ledger->circuits[*number - 1].gate.owner, 0);
    for (*number = 1; *number <= CIRCUITS; ++*number) {
        struct circuit *circuit = &ledger->circuits[*number - 1];
        uint32_t nobody = 0;
        atomic_raise(&ledger->header->circuit_frontier, *number);
        /* An evictor takes the owner for the sender, so it must not change before the drain. */
        if (atomic_load(&circuit->gate.word) & GATE_UNDRAINED ||
            !atomic_compare_exchange_strong(&circuit->gate.owner, &nobody, context->owner))
            continue;
        if (take_for_reuse(circuit))
            return true;
        atomic_store(&circuit->gate.owner, 0);
    }
    *number = 0;
    return false;
}

bool circuit_open(const struct ledger_context *context, const struct circuit_ring *ring,
                  uint8_t *number)
{
    const struct ledger *ledger = context->ledger;
    if (!load_relaxed(&ledger->header->allows_caches) || !claim(context, number))
        return false;
    struct circuit *circuit = &ledger->circuits[*number - 1];
    /* An epoch goes by unused, so that no slow evictor takes these values for its own epoch's. */
    uint64_t between = (uint64_t)(gate_epoch(atomic_load(&circuit->gate.word)) + 1) << 32;
    atomic_store(&circuit->gate.word, (uint64_t)gate_epoch(between) << 32);
    uint32_t epoch = gate_epoch(between + (UINT64_C(1) << 32));
    for (size_t i = 0; i < CIRCUIT_ENTRIES; i++)
        store_relaxed(&circuit->entries[i].stamp, 0);
    atomic_store(&circuit->first_route, ring->first_route);
    atomic_store(&circuit->cell_mask, ring->cell_mask);
    atomic_store(&circuit->ring_tail, ring->tail);
    atomic_store(&circuit->ring_skipped, ring->skipped);
    atomic_store(&circuit->moves_before, atomic_load(&circuit->moves));
    atomic_store(&circuit->sender_word, 0);
    atomic_store(&circuit->receiver_word, 0);
    atomic_store(&circuit->verdicts[0], CIRCUIT_UNDECIDED | epoch);
    atomic_store(&circuit->verdicts[1], CIRCUIT_UNDECIDED | epoch);
    atomic_store(&circuit->receiver, (uint64_t)epoch << 32);
    return gate_open(ledger, &circuit->gate, GATE_UNDRAINED | GATE_UNDELIVERED);
}

/* While a slot is in a circuit, its record's tag and provenance have a number that nobody would
 * choose, and its message one that no hand-off writes. An evictor swaps from those. */
static uint64_t placeholder(const struct eviction *slot)
{
    return (slot->cached + slot->index + slot->ledger->geometry.salt) *
           UINT64_C(0x9e3779b97f4a7c15);
}

static uint64_t message_placeholder(const struct eviction *slot)
{
    return evidence_make(slot->cached - WORD_GENERATION_ONE, UINT32_MAX);
}

bool circuit_admit(const struct ledger_context *context, uint32_t number, uint32_t index,
                   uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    struct record *record = &ledger->records[index];
    uint64_t busy = word_with(word, context->owner, SLOT_BUSY);
    struct eviction slot = {ledger, index,
                            .cached = word_with(word, CIRCUIT_FIRST_OWNER + number, SLOT_CACHED)};
    /* A slow evictor must not mistake this admission for an earlier one. So a slot may not join the
     * epoch that it was evicted from, nor join twice in one generation. */
    if (!gate_is_open(&ledger->circuits[number].gate) ||
        load_relaxed(&record->message) == message_placeholder(&slot) ||
        !ledger_swap(ledger, index, word, busy))
        return false;
    store_relaxed(&record->message, message_placeholder(&slot));
    store_relaxed(&record->tag, placeholder(&slot));
    store_relaxed(&record->provenance, placeholder(&slot));
    return ledger_swap(ledger, index, busy, slot.cached);
}

bool circuit_join(const struct ledger_context *context, uint32_t number, uint32_t epoch)
{
    struct circuit *circuit = &context->ledger->circuits[number];
    uint64_t vacant = (uint64_t)epoch << 32;
    if (!atomic_compare_exchange_strong(&circuit->receiver, &vacant, vacant | context->owner))
        return false;
    atomic_store(&circuit->receiver_owner, context->owner); /* which outlasts its leaving */
    return true;
}

void circuit_leave(const struct ledger *ledger, uint32_t number)
{
    atomic_store(&ledger->circuits[number].receiver, HAS_LEFT);
}

/* Any client can write the words, so this forces the counts into their order. */
static struct circuit_counts counts_of(uint64_t sender, uint64_t receiver)
{
    struct circuit_counts counts = {.sent = (uint32_t)(sender >> 32)};
    uint32_t slots =
        (uint32_t)at_most((uint16_t)(sender >> CIRCUIT_RANGE_BITS), CIRCUIT_MOST_SLOTS);
    counts.resent = counts.sent - slots;
    circuit_read_receiver_word(receiver, &counts);
    counts.received = counts.resent + (uint32_t)at_most(counts.received - counts.resent, slots);
    counts.freed = counts.resent +
                   (uint32_t)at_most(counts.freed - counts.resent, counts.received - counts.resent);
    counts.retaken =
        counts.resent + (uint32_t)at_most((uint16_t)sender, counts.freed - counts.resent);
    return counts;
}

struct circuit_counts circuit_verdict(const struct circuit *circuit)
{
    uint64_t sender = atomic_load(&circuit->verdicts[0]);
    return counts_of(sender, atomic_load(&circuit->verdicts[1]));
}

bool circuit_has_idle(const struct circuit *circuit)
{
    uint64_t sender = atomic_load(&circuit->sender_word);
    struct circuit_counts counts = {0};
    circuit_read_receiver_word(atomic_load(&circuit->receiver_word), &counts);
    uint32_t resent = (uint32_t)(sender >> 32) - (uint16_t)(sender >> CIRCUIT_RANGE_BITS);
    return counts.freed != resent + (uint16_t)sender;
}

/* Holds what an evictor has read of a circuit, all in one epoch. */
struct drain {
    const struct ledger_context *context;
    const struct circuit *circuit;
    uint64_t gate;
    uint16_t owner_in_words, sender, receiver;
    uint32_t opened_at;
    struct circuit_ring ring;
    struct circuit_counts counts;
};

/* Holds what it has read of one entry. */
struct entry_copy {
    uint64_t slot, tag;
    uint32_t length, acquired, sent_at, received, released, retaken;
};

static void replace(_Atomic uint64_t *field, uint64_t from, uint64_t to)
{
    atomic_compare_exchange_strong(field, &from, to);
}

/* Writes what record_handoff() would have, and then `message`. */
static void record_send(const struct drain *drain, const struct eviction *slot,
                        const struct entry_copy *entry, uint64_t message)
{
    struct record *record = &slot->ledger->records[slot->index];
    uint64_t generation = word_generation(entry->slot);
    struct provenance provenance = {
        entry->acquired
            ? actor_make(drain->sender, (uint16_t)entry->acquired)
            : evidence_actor(atomic_load(&record->acquired[generation & 1]), generation),
        actor_make(drain->sender, (uint16_t)entry->sent_at)};
    replace(&record->tag, placeholder(slot), entry->tag);
    replace(&record->provenance, placeholder(slot), provenance_word(provenance));
    replace(&record->message, message_placeholder(slot), message);
}

/* Writes the slot's record, and returns its word. `at` counts from the oldest entry. */
static uint64_t write_back(const struct drain *drain, const struct eviction *slot,
                           const struct entry_copy *entry, uint32_t at)
{
    const struct circuit_counts *counts = &drain->counts;
    uint32_t received = counts->received - counts->resent;
    uint64_t sent = word_with(entry->slot, drain->sender, SLOT_HELD);
    uint64_t arrived = word_issued(sent, owner_and_state(drain->receiver, SLOT_HELD));
    uint64_t retaken = word_issued(arrived, owner_and_state(drain->sender, SLOT_HELD));
    bool is_retaken = at < counts->retaken - counts->resent;
    bool is_freed = at < counts->freed - counts->resent;
    if (entry->acquired && !is_retaken)
        eviction_record_acquire(slot, sent, entry->acquired, at >= received);
    if (is_freed)
        eviction_record_release(slot, arrived, (uint16_t)entry->released);
    else
        eviction_record_release(slot, sent, site_handed((uint16_t)entry->sent_at));
    if (at >= received) {
        uint64_t cell = (drain->ring.tail + at - received) & drain->ring.cell_mask;
        record_send(drain, slot, entry, (drain->ring.first_route + cell) << 32 | entry->length);
        return word_queued(sent);
    }
    record_send(drain, slot, entry, evidence_make(arrived, entry->length | MESSAGE_ARRIVED));
    eviction_record_acquire(slot, arrived,
                            (entry->received & ~(uint32_t)UINT16_MAX) |
                                site_handed((uint16_t)entry->received),
                            !is_retaken);
    if (!is_retaken)
        return is_freed ? word_with(arrived, OWNER_NONE, SLOT_FREE) : arrived;
    eviction_record_acquire(slot, retaken, entry->retaken, true);
    return retaken;
}

/* The entry after the last is that of a slot which was joining, and which stays the sender's.
 * Returns false if the circuit has opened again: its ends have then drained it themselves. */
static bool evict_entry(const struct drain *drain, uint32_t at)
{
    const struct circuit *circuit = drain->circuit;
    const struct ledger *ledger = drain->context->ledger;
    uint32_t place = (drain->counts.resent + at) % CIRCUIT_ENTRIES;
    const struct circuit_entry *shared = &circuit->entries[place];
    struct entry_copy entry = {atomic_load(&shared->slot),
                               atomic_load(&shared->tag),
                               atomic_load(&shared->length),
                               atomic_load(&shared->acquired),
                               atomic_load(&shared->sent_at),
                               atomic_load(&circuit->receipts[place].received),
                               atomic_load(&circuit->receipts[place].released),
                               atomic_load(&circuit->retaken[place])};
    struct eviction slot = {ledger, circuit_slot_index(entry.slot), .opened_at = drain->opened_at};
    if (slot.index >= atomic_load(&ledger->bound))
        return true;
    slot.cached = ledger_raw_word(ledger, slot.index);
    if (!gate_is_still(&circuit->gate, drain->gate))
        return false;
    bool is_cached =
        word_state(slot.cached) == SLOT_CACHED && word_owner(slot.cached) == drain->owner_in_words;
    if (is_cached)
        ledger_swap(ledger, slot.index, slot.cached,
                    at == drain->counts.sent - drain->counts.resent
                        ? word_with(slot.cached, drain->sender, SLOT_HELD)
                        : write_back(drain, &slot, &entry, at));
    /* Whoever freed the slot may have been stopped before it could say so. */
    if ((is_cached || drain->gate & GATE_UNDRAINED) &&
        word_state(ledger_raw_word(ledger, slot.index)) == SLOT_FREE)
        slot_announce(drain->context, slot.index);
    return true;
}

static void drain_circuit(const struct ledger_context *context, uint32_t number, uint64_t gate)
{
    struct circuit *circuit = &context->ledger->circuits[number];
    uint64_t undecided = CIRCUIT_UNDECIDED | gate_epoch(gate);
    replace(&circuit->verdicts[0], undecided, atomic_load(&circuit->sender_word));
    replace(&circuit->verdicts[1], undecided, atomic_load(&circuit->receiver_word));
    struct drain drain = {context,
                          circuit,
                          gate,
                          (uint16_t)(CIRCUIT_FIRST_OWNER + number),
                          (uint16_t)atomic_load(&circuit->gate.owner),
                          (uint16_t)atomic_load(&circuit->receiver_owner),
                          atomic_load(&circuit->gate.opened_at),
                          {(uint32_t)atomic_load(&circuit->first_route),
                           (uint32_t)atomic_load(&circuit->cell_mask),
                           .tail = atomic_load(&circuit->ring_tail)},
                          circuit_verdict(circuit)};
    uint64_t moves = atomic_load(&circuit->moves_before);
    if (!gate_is_still(&circuit->gate, gate))
        return;
    /* This precedes the generations, so that the count of acquires is never too high. */
    if (gate & GATE_UNDRAINED)
        replace(&circuit->moves, moves, moves + drain.counts.received);
    for (uint32_t at = 0; at <= drain.counts.sent - drain.counts.resent; at++)
        if (!evict_entry(&drain, at))
            return;
    /* If nothing was sent, the channel may never have been told of the circuit. */
    gate_clear(&circuit->gate, gate, GATE_UNDRAINED | (drain.counts.sent ? 0 : GATE_UNDELIVERED));
}

bool circuit_evict(const struct ledger_context *context, uint32_t number)
{
    struct gate *gate = &context->ledger->circuits[number].gate;
    uint64_t closed = gate_close(gate);
    if (!gate_make_barrier(context, gate, closed, &(bool){false}))
        return false;
    drain_circuit(context, number, closed);
    return true;
}

uint64_t circuits_count_moves(const struct ledger *ledger)
{
    uint64_t moves = 0;
    for (uint32_t number = 0, used = circuits_used(ledger); number < used; number++)
        moves += atomic_load(&ledger->circuits[number].moves);
    return moves;
}

void circuits_free(const struct ledger_context *context, uint16_t owner)
{
    const struct ledger *ledger = context->ledger;
    for (uint32_t number = 0, used = circuits_used(ledger); number < used; number++) {
        struct circuit *circuit = &ledger->circuits[number];
        bool sends = atomic_load(&circuit->gate.owner) == owner;
        bool receives = (uint16_t)atomic_load(&circuit->receiver) == owner;
        if ((!sends && !receives) || !circuit_evict(context, number))
            continue;
        if (receives)
            circuit_leave(ledger, number);
        if (sends)
            atomic_store(&circuit->gate.owner, 0);
    }
}
