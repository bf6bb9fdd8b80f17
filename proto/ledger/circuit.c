#include "proto/ledger/circuit.h"

#include "proto/base/bounds.h"
#include "proto/ledger/release.h"

#define HAS_LEFT (UINT64_C(1) << 31)  /* in `peer` */
#define UNDECIDED (UINT64_C(1) << 31) /* in a verdict, below the epoch; no count is that high */
#define UNFINISHED (GATE_UNDRAINED | GATE_UNDELIVERED(WAY_OUT) | GATE_UNDELIVERED(WAY_BACK))

uint32_t circuits_used(const struct ledger *ledger)
{
    return ledger->circuits
               ? (uint32_t)at_most(atomic_load(&ledger->header->circuit_frontier), CIRCUITS)
               : 0;
}

/* Both of its last ends must be done with it. After this, no peer can join the old epoch. */
static bool take_for_reuse(struct circuit *circuit)
{
    uint64_t peer = atomic_load(&circuit->peer);
    return !(atomic_load(&circuit->gate.word) & UNFINISHED) && !(uint16_t)peer &&
           atomic_compare_exchange_strong(&circuit->peer, &peer, peer | HAS_LEFT);
}

static struct circuit *claim(const struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    for (uint32_t number = 0; number < CIRCUITS; number++) {
        struct circuit *circuit = &ledger->circuits[number];
        uint32_t nobody = 0;
        atomic_raise(&ledger->header->circuit_frontier, number + 1);
        /* An evictor gives slots to the owner, so it must not change before the drain. */
        if (atomic_load(&circuit->gate.word) & GATE_UNDRAINED ||
            !atomic_compare_exchange_strong(&circuit->gate.owner, &nobody, context->owner))
            continue;
        if (take_for_reuse(circuit))
            return circuit;
        circuit_leave(circuit, true);
    }
    return NULL;
}

static void clear_way(struct circuit_way *way, uint32_t epoch)
{
    for (size_t i = 0; i < CIRCUIT_ENTRIES; i++) {
        store_relaxed(&way->entries[i].handle, 0); /* or it might pass for a joining slot's */
        store_relaxed(&way->entries[i].stamp, 0);
    }
    atomic_store(&way->sender_word, 0);
    atomic_store(&way->receiver_word, 0);
    atomic_store(&way->sender_verdict, (uint64_t)epoch << 32 | UNDECIDED);
    atomic_store(&way->receiver_verdict, (uint64_t)epoch << 32 | UNDECIDED);
}

struct circuit *circuit_open(const struct ledger_context *context, bool is_two_way)
{
    const struct ledger *ledger = context->ledger;
    struct circuit *circuit = load_relaxed(&ledger->header->allows_caches) ? claim(context) : NULL;
    if (!circuit)
        return NULL;
    /* An epoch goes by unused, so that no slow evictor takes these values for its own epoch's. */
    uint64_t between = (uint64_t)(gate_epoch(atomic_load(&circuit->gate.word)) + 1) << 32;
    atomic_store(&circuit->gate.word, (uint64_t)gate_epoch(between) << 32);
    uint32_t epoch = gate_epoch(between + (UINT64_C(1) << 32));
    for (unsigned way = 0; way <= is_two_way; way++)
        clear_way(&circuit->ways[way], epoch);
    atomic_store(&circuit->is_two_way, is_two_way);
    atomic_store(&circuit->moves_before, atomic_load(&circuit->moves));
    atomic_store(&circuit->peer, (uint64_t)epoch << 32);
    if (gate_open(ledger, &circuit->gate,
                  is_two_way ? UNFINISHED : UNFINISHED & ~GATE_UNDELIVERED(WAY_BACK)))
        return circuit;
    circuit_leave(circuit, true);
    return NULL;
}

/* An evictor that reads these half written finds nothing sent, and so makes no use of them. */
void circuit_set_ring(struct circuit_way *way, const struct circuit_ring *ring)
{
    atomic_store(&way->cell_mask, ring->cell_mask);
    atomic_store(&way->ring_tail, ring->tail);
    atomic_store(&way->ring_skipped, ring->skipped);
    atomic_store(&way->first_route, ring->first_route);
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
    if (!atomic_compare_exchange_strong(&circuit->peer, &vacant, vacant | context->owner))
        return false;
    atomic_store(&circuit->peer_owner, context->owner); /* which outlasts its leaving */
    return true;
}

void circuit_leave(struct circuit *circuit, bool is_opener)
{
    if (is_opener)
        atomic_store(&circuit->gate.owner, 0);
    else
        atomic_store(&circuit->peer, HAS_LEFT);
}

static bool is_two_way(const struct circuit *circuit)
{
    return atomic_load(&circuit->is_two_way);
}

/* Any client can write the verdicts, so this forces the counts into their order. */
struct circuit_counts circuit_verdict(const struct circuit *circuit, unsigned way)
{
    const struct circuit_way *ways = circuit->ways;
    uint64_t sender = atomic_load(&ways[way].sender_verdict);
    uint64_t receiver = atomic_load(&ways[way].receiver_verdict);
    uint64_t retaker = atomic_load(&ways[way_source(way, is_two_way(circuit))].sender_verdict);
    struct circuit_counts counts = {.sent = sender_sent(sender)};
    uint32_t slots = (uint32_t)at_most(counts.sent - sender_resent(retaker), CIRCUIT_MOST_SLOTS);
    uint32_t first = counts.resent = counts.sent - slots;
    counts.received = first + (uint32_t)at_most(receiver_received(receiver) - first, slots);
    counts.freed =
        first + (uint32_t)at_most(receiver_freed(receiver) - first, counts.received - first);
    counts.retaken = first + (uint32_t)at_most(sender_holds(retaker), counts.freed - first);
    return counts;
}

bool circuit_has_idle(const struct circuit *circuit)
{
    bool has_way_back = is_two_way(circuit);
    for (unsigned way = 0; way <= has_way_back; way++) {
        uint64_t retaker = atomic_load(&circuit->ways[way_source(way, has_way_back)].sender_word);
        uint64_t receiver = atomic_load(&circuit->ways[way].receiver_word);
        if ((uint16_t)receiver_freed(receiver) != sender_retaken(retaker))
            return true;
    }
    return false;
}

/* Holds what an evictor has read of one way of a circuit, all in one epoch. */
struct drain {
    const struct ledger_context *context;
    const struct circuit *circuit;
    const struct circuit_way *way, *retakers_way;
    uint64_t gate;
    uint16_t owner_in_words, sender, receiver, retaker;
    uint32_t opened_at;
    struct circuit_ring ring;
    struct circuit_counts counts;
};

/* Holds what it has read of one entry. */
struct entry_copy {
    uint64_t handle, tag;
    uint32_t length, acquired, sent_at, received, released, retaken;
};

static void replace(_Atomic uint64_t *field, uint64_t from, uint64_t to)
{
    atomic_compare_exchange_strong(field, &from, to);
}

/* Writes what record_handoff() would have, and then `message`. */
static void record_send(const struct drain *drain, const struct eviction *slot,
                        const struct entry_copy *entry, uint64_t sent, uint64_t message)
{
    struct record *record = &slot->ledger->records[slot->index];
    uint64_t generation = word_generation(sent);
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
    uint64_t sent =
        eviction_held(slot, entry->handle - slot->ledger->generation_unit, drain->sender);
    uint64_t arrived = word_issued(sent, owner_and_state(drain->receiver, SLOT_HELD));
    uint64_t retaken = word_issued(arrived, owner_and_state(drain->retaker, SLOT_HELD));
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
        record_send(drain, slot, entry, sent,
                    (drain->ring.first_route + cell) << 32 | entry->length);
        return word_queued(sent);
    }
    record_send(drain, slot, entry, sent, evidence_make(arrived, entry->length | MESSAGE_ARRIVED));
    eviction_record_acquire(slot, arrived,
                            (entry->received & ~(uint32_t)UINT16_MAX) |
                                site_handed((uint16_t)entry->received),
                            !is_retaken);
    if (!is_retaken)
        return is_freed ? word_with(arrived, OWNER_NONE, SLOT_FREE) : arrived;
    eviction_record_acquire(slot, retaken, entry->retaken, true);
    return retaken;
}

static struct entry_copy read_entry(const struct drain *drain, uint32_t number)
{
    const struct circuit_way *way = drain->way;
    uint32_t at = number % CIRCUIT_ENTRIES, length = atomic_load(&way->entries[at].length);
    return (struct entry_copy){atomic_load(&way->entries[at].handle),
                               length & ENTRY_HAS_TAG ? atomic_load(&way->tags[at]) : 0,
                               length & ~ENTRY_HAS_TAG,
                               atomic_load(&way->acquired[at]),
                               atomic_load(&way->sent[at]),
                               atomic_load(&way->received[at]),
                               atomic_load(&way->released[at]),
                               atomic_load(&drain->retakers_way->retaken[at])};
}

/* The entry after the last may be that of a slot which was joining, and which stays the sender's.
 * Returns false if the circuit has opened again: its ends have then drained it themselves. */
static bool evict_entry(const struct drain *drain, uint32_t at)
{
    const struct ledger *ledger = drain->context->ledger;
    struct entry_copy entry = read_entry(drain, drain->counts.resent + at);
    struct eviction slot = {ledger, handle_index(ledger, entry.handle),
                            .opened_at = drain->opened_at};
    if (slot.index >= atomic_load(&ledger->bound))
        return true;
    slot.cached = ledger_raw_word(ledger, slot.index);
    if (!gate_is_still(&drain->circuit->gate, drain->gate))
        return false;
    bool is_cached =
        word_state(slot.cached) == SLOT_CACHED && word_owner(slot.cached) == drain->owner_in_words;
    if (is_cached && at < drain->counts.sent - drain->counts.resent)
        ledger_swap(ledger, slot.index, slot.cached, write_back(drain, &slot, &entry, at));
    else if (is_cached && entry.handle == eviction_admitted(&slot) + ledger->generation_unit)
        ledger_swap(ledger, slot.index, slot.cached,
                    word_with(slot.cached, drain->sender, SLOT_HELD));
    /* Whoever freed the slot may have been stopped before it could say so. */
    if ((is_cached || drain->gate & GATE_UNDRAINED) &&
        word_state(ledger_raw_word(ledger, slot.index)) == SLOT_FREE)
        slot_announce(drain->context, slot.index);
    return true;
}

static struct drain read_way(const struct ledger_context *context, uint32_t number, uint64_t gate,
                             unsigned which)
{
    const struct circuit *circuit = &context->ledger->circuits[number];
    const struct circuit_way *way = &circuit->ways[which];
    unsigned retakers = way_source(which, is_two_way(circuit));
    uint16_t senders[WAYS] = {(uint16_t)atomic_load(&circuit->gate.owner),
                              (uint16_t)atomic_load(&circuit->peer_owner)};
    return (struct drain){.context = context,
                          .circuit = circuit,
                          .way = way,
                          .retakers_way = &circuit->ways[retakers],
                          .gate = gate,
                          .owner_in_words = (uint16_t)(CIRCUIT_FIRST_OWNER + number),
                          .sender = senders[which],
                          .receiver = senders[!which],
                          .retaker = senders[retakers],
                          .opened_at = atomic_load(&circuit->gate.opened_at),
                          .ring = {(uint32_t)atomic_load(&way->first_route),
                                   (uint32_t)atomic_load(&way->cell_mask),
                                   .tail = atomic_load(&way->ring_tail)},
                          .counts = circuit_verdict(circuit, which)};
}

static void drain_circuit(const struct ledger_context *context, uint32_t number, uint64_t gate)
{
    struct circuit *circuit = &context->ledger->circuits[number];
    struct circuit_way *ways = circuit->ways;
    unsigned count = 1 + is_two_way(circuit);
    uint64_t undecided = (uint64_t)gate_epoch(gate) << 32 | UNDECIDED;
    for (unsigned way = 0; way < count; way++)
        replace(&ways[way].sender_verdict, undecided, atomic_load(&ways[way].sender_word));
    for (unsigned way = 0; way < count; way++)
        replace(&ways[way].receiver_verdict, undecided, atomic_load(&ways[way].receiver_word));
    struct drain drains[WAYS];
    uint64_t moves = atomic_load(&circuit->moves_before), received = 0, done = GATE_UNDRAINED;
    for (unsigned way = 0; way < count; way++) {
        drains[way] = read_way(context, number, gate, way);
        received += drains[way].counts.received;
        /* If nothing was sent, no channel may ever have been told of the way. */
        done |= drains[way].counts.sent ? 0 : GATE_UNDELIVERED(way);
    }
    if (!gate_is_still(&circuit->gate, gate))
        return;
    /* This precedes the generations, so that the count of acquires is never too high. */
    if (gate & GATE_UNDRAINED)
        replace(&circuit->moves, moves, moves + received);
    for (const struct drain *drain = drains; drain < drains + count; drain++)
        for (uint32_t at = 0; at < drain->counts.sent - drain->counts.resent; at++)
            if (!evict_entry(drain, at))
                return;
    /* These come last: one may be a lap old, and that of a slot which is now on the other way. */
    for (const struct drain *drain = drains; drain < drains + count; drain++)
        if (!evict_entry(drain, drain->counts.sent - drain->counts.resent))
            return;
    gate_clear(&circuit->gate, gate, done);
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
        bool is_opener = atomic_load(&circuit->gate.owner) == owner;
        bool is_peer = (uint16_t)atomic_load(&circuit->peer) == owner;
        if ((!is_opener && !is_peer) || !circuit_evict(context, number))
            continue;
        if (is_peer)
            circuit_leave(circuit, false);
        if (is_opener)
            circuit_leave(circuit, true);
    }
}
