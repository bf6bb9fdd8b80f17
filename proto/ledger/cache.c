#include "proto/ledger/cache.h"

#include "proto/base/bits.h"
#include "proto/base/bounds.h"
#include "proto/ledger/circuit.h"
#include "proto/ledger/release.h"

#define SETTLE_TRIES 8
#define EVIDENCE_RANGE (UINT64_C(1) << 24) /* a site and an age; no generation is less */

static size_t caches_offset(uint32_t reserve)
{
    return (ledger_size(reserve) + 4095) & ~(size_t)4095;
}

size_t ledger_size_with_caches(uint32_t reserve)
{
    return caches_offset(reserve) + CACHES * sizeof(struct cache) +
           CIRCUITS * sizeof(struct circuit);
}

void ledger_attach_caches(struct ledger *ledger)
{
    ledger->caches = (void *)((char *)ledger->header + caches_offset(ledger->geometry.reserve));
    ledger->circuits = (void *)(ledger->caches + CACHES);
}

uint32_t caches_used(const struct ledger *ledger)
{
    return ledger->caches ? (uint32_t)at_most(atomic_load(&ledger->header->cache_frontier), CACHES)
                          : 0;
}

int cache_claim(const struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    for (int number = 0; number < CACHES; number++) {
        uint32_t nobody = 0;
        /* This comes first, so that the daemon finds the cache if this client is killed. */
        atomic_raise(&ledger->header->cache_frontier, (uint32_t)number + 1);
        if (atomic_compare_exchange_strong(&ledger->caches[number].gate.owner, &nobody,
                                           context->owner))
            return number;
    }
    return -1;
}

bool cache_open(const struct ledger_context *context)
{
    struct cache *cache = &context->ledger->caches[context->own_cache - 1];
    for (uint32_t at = 0; at < CACHE_CELLS; at++) {
        store_relaxed(&cache->verdicts[at], 0);
        store_relaxed(&cache->is_in_batch[at], false);
    }
    store_relaxed(&cache->batch_acquired, 0);
    store_relaxed(&cache->batch_acquired_before, 0);
    store_relaxed(&cache->batch_released, 0);
    return gate_open(context->ledger, &cache->gate, GATE_UNDRAINED);
}

bool cache_admit(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    struct cache *cache = &ledger->caches[context->own_cache - 1];
    uint32_t at = index % CACHE_CELLS;
    uint64_t handle = handle_make(ledger, index, word);
    /* The swap below publishes these. */
    store_relaxed(&cache->acquired[at], handle);
    store_relaxed(&cache->acquired_before[at], handle);
    store_relaxed(&cache->released[at], handle);
    store_release(&cache->verdicts[at], handle + CELL_UNDECIDED);
    return record_free(&ledger->records[index], word,
                       word_with(word, (uint16_t)context->own_cache, SLOT_CACHED), context->site);
}

/* Returns what has been added to the handle in a verdict of the cell of slot `index`. */
static uint64_t verdict_kind(uint64_t verdict, uint32_t index)
{
    return ((verdict >> HANDLE_POOL_BITS) - index) % CACHE_CELLS << HANDLE_POOL_BITS;
}

/* Returns the slot that a cell has had last in this epoch, or NO_SLOT. */
static uint32_t slot_of_cell(const struct ledger *ledger, const struct cache *cache, uint32_t at)
{
    uint64_t verdict = atomic_load(&cache->verdicts[at]);
    return verdict ? handle_index(ledger, verdict - verdict_kind(verdict, at)) : NO_SLOT;
}

/* Holds what an evictor has read of a cell. */
struct cell {
    uint64_t acquired, acquired_before, released;
};

/* Returns the handle in a word of the slot's cell. */
static uint64_t handle_in(const struct eviction *slot, uint64_t word)
{
    return word - ((word - eviction_admitted(slot)) & (slot->ledger->generation_unit - 1));
}

/* The thread may make one more step meanwhile. That changes one of `acquired` and `released`, so
 * the two give the state before the step or after it. */
static struct cell read_cell(const struct cache *cache, const struct eviction *slot)
{
    uint32_t at = slot->index % CACHE_CELLS;
    /* This is read first: a slot's own cell no longer changes once it is in the batch. */
    bool is_in_batch = atomic_load(&cache->is_in_batch[at]);
    struct cell own, batch;
    own.acquired = atomic_load(&cache->acquired[at]);
    own.acquired_before = atomic_load(&cache->acquired_before[at]);
    own.released = atomic_load(&cache->released[at]);
    batch.acquired = atomic_load(&cache->batch_acquired);
    batch.acquired_before = atomic_load(&cache->batch_acquired_before);
    batch.released = atomic_load(&cache->batch_released);
    if (!is_in_batch || !batch.acquired)
        return own;
    uint64_t joined = handle_in(slot, own.released);
    return (struct cell){joined + batch.acquired,
                         batch.acquired_before ? joined + batch.acquired_before : own.acquired,
                         batch.released ? joined + batch.released : own.released};
}

static uint64_t verdict_on(const struct eviction *slot, struct cell cell)
{
    uint64_t handle = handle_in(slot, cell.acquired);
    bool is_idle = handle == handle_in(slot, cell.released);
    return is_idle ? handle + slot->ledger->generation_unit + CELL_IDLE : handle;
}

/* Copies what the cell says of the generation of `held` to the slot's record. */
static void copy_generation(const struct eviction *slot, struct cell cell, uint64_t held,
                            bool is_latest)
{
    uint64_t handle = handle_make(slot->ledger, slot->index, held);
    uint64_t acquired = cell.acquired - handle, released = cell.released - handle;
    if (acquired >= EVIDENCE_RANGE)
        acquired = cell.acquired_before - handle;
    if (acquired && acquired < EVIDENCE_RANGE)
        eviction_record_acquire(slot, held, (uint32_t)acquired, is_latest);
    if (released && released <= UINT16_MAX)
        eviction_record_release(slot, held, (uint16_t)released);
}

static void apply_verdict(const struct eviction *slot, struct cell cell, uint16_t owner,
                          uint64_t verdict)
{
    const struct ledger *ledger = slot->ledger;
    bool is_idle = verdict_kind(verdict, slot->index) == CELL_IDLE;
    uint64_t handle = is_idle ? verdict - CELL_IDLE - ledger->generation_unit : verdict;
    uint64_t held = eviction_held(slot, handle, owner);
    copy_generation(slot, cell, held - WORD_GENERATION_ONE, false);
    copy_generation(slot, cell, held, true);
    ledger_swap(ledger, slot->index, slot->cached,
                is_idle ? word_with(held, OWNER_NONE, SLOT_FREE) : held);
}

static bool is_cached_in(uint64_t word, uint32_t number)
{
    return word_state(word) == SLOT_CACHED && word_owner(word) == number + 1;
}

/* Returns false if the gate is no longer `gate`: its thread has then emptied the cache itself. */
static bool evict_cell(const struct ledger_context *context, uint32_t number, uint32_t at,
                       uint64_t gate)
{
    const struct ledger *ledger = context->ledger;
    struct cache *cache = &ledger->caches[number];
    struct eviction slot = {.ledger = ledger, .index = slot_of_cell(ledger, cache, at)};
    if (slot.index >= atomic_load(&ledger->bound))
        return true;
    slot.cached = ledger_raw_word(ledger, slot.index);
    bool is_cached = is_cached_in(slot.cached, number);
    if (is_cached) {
        /* Read after the word and before the gate, all of these are of this one admission. */
        uint64_t verdict = atomic_load(&cache->verdicts[at]);
        uint64_t state = verdict_on(&slot, read_cell(cache, &slot));
        uint16_t owner = (uint16_t)atomic_load(&cache->gate.owner);
        slot.opened_at = atomic_load(&cache->gate.opened_at);
        if (!gate_is_still(&cache->gate, gate))
            return false;
        if (verdict == eviction_admitted(&slot) + CELL_UNDECIDED &&
            atomic_compare_exchange_strong(&cache->verdicts[at], &verdict, state))
            verdict = state;
        /* The evidence is read again, so that it is no older than the verdict. */
        apply_verdict(&slot, read_cell(cache, &slot), owner, verdict);
    }
    /* Whoever freed the slot may have been stopped before it could say so. Only the cache's own
     * thread knows of a slot that it admitted after the drain. */
    if ((is_cached || gate & GATE_UNDRAINED || context->own_cache == number + 1) &&
        word_state(ledger_raw_word(ledger, slot.index)) == SLOT_FREE)
        slot_announce(context, slot.index);
    return true;
}

static void drain(const struct ledger_context *context, uint32_t number, uint64_t gate)
{
    for (uint32_t at = 0; at < CACHE_CELLS; at++)
        if (!evict_cell(context, number, at, gate))
            return;
    gate_clear(&context->ledger->caches[number].gate, gate, GATE_UNDRAINED);
}

void caches_evict(const struct ledger_context *context, uint64_t caches)
{
    const struct ledger *ledger = context->ledger;
    uint64_t gates[CACHES];
    bool has_barrier = false;
    for_each_bit(number, caches)
        gates[number] = gate_close(&ledger->caches[number].gate);
    for_each_bit(number, caches) {
        if (number + 1 == context->own_cache ||
            gate_make_barrier(context, &ledger->caches[number].gate, gates[number], &has_barrier))
            drain(context, (uint32_t)number, gates[number]);
    }
}

bool caches_evict_all(const struct ledger_context *context, bool spares_busy)
{
    const struct ledger *ledger = context->ledger;
    uint32_t caches = caches_used(ledger), circuits = circuits_used(ledger);
    uint64_t undrained = 0;
    for (uint32_t number = 0; number < caches; number++)
        if (atomic_load(&ledger->caches[number].gate.word) & GATE_UNDRAINED)
            undrained |= UINT64_C(1) << number;
    caches_evict(context, undrained);
    for (uint32_t number = 0; number < circuits; number++) {
        const struct circuit *circuit = &ledger->circuits[number];
        if (atomic_load(&circuit->gate.word) & GATE_UNDRAINED &&
            (!spares_busy || circuit_has_idle(circuit)))
            circuit_evict(context, number);
    }
    return caches || circuits;
}

uint64_t cache_settle(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    for (int tries = 0; tries < SETTLE_TRIES && word_state(word) == SLOT_CACHED; tries++) {
        uint32_t number = word_owner(word) - 1u;
        /* The check keeps a ledger full of damaged words from costing a barrier for each. */
        if (number < caches_used(ledger) &&
            slot_of_cell(ledger, &ledger->caches[number], index % CACHE_CELLS) == index)
            caches_evict(context, UINT64_C(1) << number);
        if ((number = word_owner(word) - CIRCUIT_FIRST_OWNER) < circuits_used(ledger))
            circuit_evict(context, number);
        uint64_t before = word;
        if ((word = ledger_raw_word(ledger, index)) == before)
            break;
    }
    return word;
}

void caches_tick(const struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    uint64_t due = 0;
    for (uint32_t number = 0, used = caches_used(ledger); number < used; number++)
        due |= (uint64_t)gate_tick(ledger, &ledger->caches[number].gate) << number;
    caches_evict(context, due);
    for (uint32_t number = 0, used = circuits_used(ledger); number < used; number++)
        if (gate_tick(ledger, &ledger->circuits[number].gate))
            circuit_evict(context, number);
}

void caches_free(const struct ledger_context *context, uint16_t owner)
{
    for (uint32_t number = 0, used = caches_used(context->ledger); number < used; number++) {
        struct gate *gate = &context->ledger->caches[number].gate;
        if (atomic_load(&gate->owner) != owner)
            continue;
        drain(context, number, gate_close(gate));
        atomic_store(&gate->owner, 0);
    }
    circuits_free(context, owner);
}
