/* A thread's end of a circuit, for the steps that need no channel: the sender's acquire and the
 * receiver's release. proto/ledger/circuit.h has the protocol, and channel/circuit.h the rest.
 *
 * The steps for a single slot are inlined and call nothing, since saving registers would double
 * their stores. Whatever they leave undone, the ones for batches can do. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/circuit.h"

#define CIRCUIT_SLOTS_AHEAD 4

enum circuit_step {
    STEP_NOT_MADE,
    STEP_MADE,
    STEP_IN_DOUBT, /* the gate has closed, and circuit_give_up() says whether the step counts */
};

ALWAYS_INLINE enum circuit_step circuit_commit(const struct circuit_end *end, _Atomic uint64_t *to,
                                               uint64_t word)
{
    const uint64_t *gate = (const uint64_t *)&end->shared->gate.word;
    /* Release: publishes the entry, the evidence and the slot's bytes to whoever reads the word. */
    store_release(to, word);
    return POOLD_RARELY_(!poold_gate_(gate)) ? STEP_IN_DOUBT : STEP_MADE;
}

ALWAYS_INLINE enum circuit_step circuit_commit_sender(const struct circuit_end *end)
{
    return circuit_commit(end, &end->shared->sender_word, circuit_sender_word(&end->counts));
}

ALWAYS_INLINE enum circuit_step circuit_commit_receiver(const struct circuit_end *end)
{
    return circuit_commit(end, &end->shared->receiver_word, circuit_receiver_word(&end->counts));
}

/* Returns the site plus the gate's age. */
ALWAYS_INLINE uint32_t circuit_stamp(const struct circuit *shared, uint16_t site)
{
    return (uint32_t)load_relaxed(&shared->gate.word) + site;
}

ALWAYS_INLINE uint64_t circuit_slot_at(const struct circuit *shared, uint32_t number)
{
    return load_relaxed(&shared->entries[number % CIRCUIT_ENTRIES].slot);
}

/* Any client can damage an entry. */
ALWAYS_INLINE bool circuit_slot_is_usable(const poold_pool *pool, uint64_t slot)
{
    return circuit_slot_index(slot) < load_relaxed(&pool->payload.writable);
}

/* Prepares the acquire of an idle entry's slot. Returns false if the entry is damaged. */
ALWAYS_INLINE bool circuit_retake(const poold_pool *pool, const struct circuit_end *end,
                                  uint32_t number, uint16_t site, poold_slot *out)
{
    const struct ledger *ledger = &pool->ledger;
    struct circuit *shared = end->shared;
    uint64_t slot = circuit_slot_at(shared, number);
    if (POOLD_RARELY_(!circuit_slot_is_usable(pool, slot)))
        return false;
    /* The receiver has been reading the slots that will be written next. */
    uint64_t later = circuit_slot_at(shared, number + CIRCUIT_SLOTS_AHEAD);
    if (end->counts.freed - number > CIRCUIT_SLOTS_AHEAD && circuit_slot_is_usable(pool, later))
        prefetch_to_write(ledger_slot_data(ledger, circuit_slot_index(later)));
    store_relaxed(&shared->retaken[number % CIRCUIT_ENTRIES], circuit_stamp(shared, site));
    *out =
        (poold_slot){circuit_slot_handle(ledger, slot + 2 * WORD_GENERATION_ONE),
                     ledger_slot_data(ledger, circuit_slot_index(slot)), pool->fast.slot_size, 0};
    return true;
}

/* Prepares the release of a received entry's slot. Returns false if the handle is not its. */
ALWAYS_INLINE bool circuit_free(const poold_pool *pool, const struct circuit_end *end,
                                uint32_t number, poold_handle handle, uint16_t site)
{
    uint64_t slot = circuit_slot_at(end->shared, number);
    if (number == end->counts.received ||
        handle != circuit_slot_handle(&pool->ledger, slot + WORD_GENERATION_ONE))
        return false;
    store_relaxed(&end->shared->receipts[number % CIRCUIT_ENTRIES].released, site);
    return true;
}

ALWAYS_INLINE bool circuit_allows_site(const poold_pool *pool, const poold_site *site)
{
    return site && poold_site_is_open_(&pool->fast, site_cached_id(site));
}

/* The rest need a site that is allowed. */

ALWAYS_INLINE enum circuit_step circuit_acquire_one(poold_pool *pool, poold_slot *out,
                                                    uint16_t site)
{
    struct circuit_end *end = &pool_own_cache(pool)->sending;
    uint32_t number = end->counts.retaken;
    if (!end->name || number == end->counts.freed || !circuit_retake(pool, end, number, site, out))
        return STEP_NOT_MADE;
    end->counts.retaken = number + 1;
    return circuit_commit_sender(end);
}

ALWAYS_INLINE enum circuit_step circuit_release_one(poold_pool *pool, poold_handle handle,
                                                    uint16_t site)
{
    struct circuit_end *end = &pool_own_cache(pool)->receiving;
    uint32_t number = end->counts.freed;
    if (!end->name || !circuit_free(pool, end, number, handle, site))
        return STEP_NOT_MADE;
    end->counts.freed = number + 1;
    return circuit_commit_receiver(end);
}

/* These need an end that is in use. The first takes all `count` slots or none. The second releases
 * the leading slots, and returns how many. */
bool circuit_acquire(poold_pool *pool, poold_slot *out, size_t count, uint16_t site);
size_t circuit_release(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site);

/* The sender reads how far the receiver has come. */
void circuit_refresh(struct circuit_end *end);
/* Drains the circuit, and gives this end up. Returns true if the verdict is the end's last word. */
bool circuit_give_up(poold_pool *pool, struct circuit_end *end);
