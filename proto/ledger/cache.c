#include "proto/ledger/cache.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/base/bits.h"
#include "proto/base/bounds.h"
#include "proto/ledger/release.h"
#include "proto/ledger/wake.h"

#define SETTLE_TRIES 8
#define EVIDENCE_RANGE (UINT64_C(1) << 24) /* a site and an age; no generation is less */
#define MOST_ACQUIRES_IN_TICK (UINT64_C(1) << 27)

static size_t caches_offset(uint32_t reserve)
{
    return (ledger_size(reserve) + 4095) & ~(size_t)4095;
}

size_t ledger_size_with_caches(uint32_t reserve)
{
    return caches_offset(reserve) + CACHES * sizeof(struct cache);
}

void ledger_attach_caches(struct ledger *ledger)
{
    ledger->caches = (void *)((char *)ledger->header + caches_offset(ledger->geometry.reserve));
}

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

bool caches_can_evict(void)
{
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    return commands > 0 && commands & MEMBARRIER_CMD_GLOBAL_EXPEDITED;
}

bool caches_register(void)
{
    return membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0;
}

static uint32_t caches_used(const struct ledger *ledger)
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
        if (atomic_compare_exchange_strong(&ledger->caches[number].owner, &nobody, context->owner))
            return number;
    }
    return -1;
}

static bool allows_caches(const struct ledger *ledger)
{
    return atomic_load(&ledger->header->allows_caches) && !atomic_load(&ledger->header->features) &&
           !wake_is_wanted(ledger);
}

bool cache_open(const struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    struct cache *cache = &ledger->caches[context->own_cache - 1];
    if (!allows_caches(ledger))
        return false;
    for (uint32_t at = 0; at < CACHE_CELLS; at++)
        store_relaxed(&cache->verdicts[at], 0);
    uint64_t epoch = (atomic_load(&cache->gate) >> 32 << 32) + GATE_EPOCH_ONE;
    atomic_store(&cache->opened_at, load_relaxed(&ledger->header->tick));
    atomic_store(&cache->gate, epoch | GATE_UNDRAINED | UINT64_C(1) << GATE_AGE_SHIFT);
    /* A waiter, or the daemon, says so and then evicts: one of the two sees the other. */
    if (allows_caches(ledger))
        return true;
    atomic_store(&cache->gate, epoch & ~GATE_UNDRAINED);
    return false;
}

bool cache_admit(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    struct cache *cache = &ledger->caches[context->own_cache - 1];
    struct cache_cell *cell = &cache->cells[index % CACHE_CELLS];
    uint64_t handle = handle_make(ledger, index, word);
    /* The swap below publishes these. */
    store_relaxed(&cell->acquired, 0);
    store_relaxed(&cell->acquired_before, 0);
    store_relaxed(&cell->released, 0);
    store_relaxed(&cell->state, (handle + ledger->generation_unit) ^ CELL_IDLE);
    store_release(&cache->verdicts[index % CACHE_CELLS], handle ^ CELL_UNDECIDED);
    return record_free(&ledger->records[index], word,
                       word_with(word, (uint16_t)context->own_cache, SLOT_CACHED), context->site);
}

/* One slot's eviction. */
struct eviction {
    const struct ledger *ledger;
    uint32_t index;
    uint64_t cached; /* its word */
    uint16_t owner;
    uint32_t opened_at;
    uint64_t acquired, acquired_before, released;
};

/* A slow evictor must not overwrite a later holder's evidence, so this is a swap. */
static void copy_evidence(const struct eviction *slot, _Atomic uint64_t *field, uint64_t value)
{
    uint64_t seen = atomic_load(field);
    if (ledger_raw_word(slot->ledger, slot->index) == slot->cached)
        atomic_compare_exchange_strong(field, &seen, value);
}

/* Copies what the cell says of the generation of `held` to the slot's record. */
static void copy_generation(const struct eviction *slot, uint64_t held, bool is_latest)
{
    struct record *record = &slot->ledger->records[slot->index];
    uint64_t handle = handle_make(slot->ledger, slot->index, held);
    uint64_t acquired = slot->acquired - handle, released = slot->released - handle;
    if (acquired >= EVIDENCE_RANGE)
        acquired = slot->acquired_before - handle;
    if (acquired < EVIDENCE_RANGE && is_latest)
        copy_evidence(slot, &record->tick,
                      (uint32_t)(slot->opened_at + (acquired >> GATE_AGE_SHIFT) - 1));
    if (acquired < EVIDENCE_RANGE)
        copy_evidence(slot, &record->acquired[word_generation(held) & 1],
                      evidence_of_owner(held, (uint16_t)acquired));
    if (released <= UINT16_MAX)
        copy_evidence(slot, &record->released, evidence_of_owner(held, (uint16_t)released));
}

static void apply_verdict(const struct eviction *slot, uint64_t verdict)
{
    const struct ledger *ledger = slot->ledger;
    uint64_t admitted = handle_make(ledger, slot->index, slot->cached);
    bool is_idle = (verdict ^ admitted) & CELL_IDLE;
    uint64_t handle = is_idle ? (verdict ^ CELL_IDLE) - ledger->generation_unit : verdict;
    uint64_t issues = (handle - admitted) >> __builtin_ctzll(ledger->generation_unit);
    uint64_t held = word_with(slot->cached + issues * WORD_GENERATION_ONE, slot->owner, SLOT_HELD);
    copy_generation(slot, held - WORD_GENERATION_ONE, false);
    copy_generation(slot, held, true);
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
    struct cache_cell *cell = &cache->cells[at];
    uint64_t verdict = atomic_load(&cache->verdicts[at]);
    struct eviction slot = {.ledger = ledger, .index = handle_index(ledger, verdict)};
    if (!verdict || slot.index % CACHE_CELLS != at || slot.index >= atomic_load(&ledger->bound))
        return true;
    slot.cached = ledger_raw_word(ledger, slot.index);
    bool is_cached = is_cached_in(slot.cached, number);
    if (is_cached) {
        /* Read after the word and before the gate, all of these are of this one admission. */
        verdict = atomic_load(&cache->verdicts[at]);
        uint64_t state = atomic_load(&cell->state);
        slot.owner = (uint16_t)atomic_load(&cache->owner);
        slot.opened_at = atomic_load(&cache->opened_at);
        if ((atomic_load(&cache->gate) | GATE_UNDRAINED) != (gate | GATE_UNDRAINED))
            return false;
        if (verdict == (handle_make(ledger, slot.index, slot.cached) ^ CELL_UNDECIDED) &&
            atomic_compare_exchange_strong(&cache->verdicts[at], &verdict, state))
            verdict = state;
        /* These follow the verdict, so that they are no older. Each says which handle it is about.
         */
        slot.acquired = atomic_load(&cell->acquired);
        slot.acquired_before = atomic_load(&cell->acquired_before);
        slot.released = atomic_load(&cell->released);
        apply_verdict(&slot, verdict);
    }
    /* Whoever freed the slot may have been stopped before it could say so. */
    if ((is_cached || gate & GATE_UNDRAINED) &&
        word_state(ledger_raw_word(ledger, slot.index)) == SLOT_FREE)
        slot_announce(context, slot.index);
    return true;
}

static uint64_t close_gate(struct cache *cache)
{
    return atomic_fetch_and(&cache->gate, ~(uint64_t)UINT32_MAX) & ~(uint64_t)UINT32_MAX;
}

static void drain(const struct ledger_context *context, uint32_t number, uint64_t gate)
{
    for (uint32_t at = 0; at < CACHE_CELLS; at++)
        if (!evict_cell(context, number, at, gate))
            return;
    atomic_compare_exchange_strong(&context->ledger->caches[number].gate, &gate,
                                   gate & ~GATE_UNDRAINED);
}

void caches_evict(const struct ledger_context *context, uint64_t caches)
{
    const struct ledger *ledger = context->ledger;
    uint64_t gates[CACHES], own = context->own_cache ? UINT64_C(1) << (context->own_cache - 1) : 0;
    for_each_bit(number, caches) gates[number] = close_gate(&ledger->caches[number]);
    if (caches & ~own) {
        atomic_fetch_add_explicit(&ledger->header->barriers, 1, memory_order_relaxed);
        if (membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED) < 0)
            caches &= own; /* the daemon's next tick finishes the others */
    }
    for_each_bit(number, caches) drain(context, (uint32_t)number, gates[number]);
}

bool caches_evict_all(const struct ledger_context *context)
{
    uint32_t used = caches_used(context->ledger);
    uint64_t undrained = 0;
    for (uint32_t number = 0; number < used; number++)
        if (atomic_load(&context->ledger->caches[number].gate) & GATE_UNDRAINED)
            undrained |= UINT64_C(1) << number;
    caches_evict(context, undrained);
    return used;
}

uint64_t cache_settle(const struct ledger_context *context, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = context->ledger;
    for (int tries = 0; tries < SETTLE_TRIES && word_state(word) == SLOT_CACHED; tries++) {
        uint32_t number = word_owner(word) - 1u;
        /* The check keeps a ledger full of damaged words from costing a barrier for each. */
        if (number < caches_used(ledger) &&
            handle_index(ledger,
                         atomic_load(&ledger->caches[number].verdicts[index % CACHE_CELLS])) ==
                index)
            caches_evict(context, UINT64_C(1) << number);
        uint64_t before = word;
        if ((word = ledger_raw_word(ledger, index)) == before)
            break;
    }
    return word;
}

/* A handle has fewer generations than a word, so a cache must not last until they come round. */
static uint32_t most_age(const struct ledger *ledger)
{
    uint64_t window = UINT64_MAX / ledger->generation_unit + 1;
    return (uint32_t)at_most(window / MOST_ACQUIRES_IN_TICK, GATE_MOST_AGE);
}

void caches_tick(const struct ledger_context *context)
{
    const struct ledger *ledger = context->ledger;
    uint64_t due = 0;
    for (uint32_t number = 0, used = caches_used(ledger); number < used; number++) {
        struct cache *cache = &ledger->caches[number];
        uint64_t gate = atomic_load(&cache->gate);
        uint32_t age = load_relaxed(&ledger->header->tick) - atomic_load(&cache->opened_at) + 1;
        if ((uint32_t)gate && age && age <= most_age(ledger))
            atomic_compare_exchange_strong(&cache->gate, &gate,
                                           gate >> 32 << 32 | age << GATE_AGE_SHIFT);
        else if (gate & GATE_UNDRAINED)
            due |= UINT64_C(1) << number;
    }
    caches_evict(context, due);
}

void caches_free(const struct ledger_context *context, uint16_t owner)
{
    for (uint32_t number = 0, used = caches_used(context->ledger); number < used; number++) {
        struct cache *cache = &context->ledger->caches[number];
        if (atomic_load(&cache->owner) != owner)
            continue;
        drain(context, number, close_gate(cache));
        atomic_store(&cache->owner, 0);
    }
}
