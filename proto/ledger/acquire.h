/* Taking slots: FREE -> HELD.
 *
 * The swap takes the slot and names its owner in one step, so a process killed at any later point
 * leaves a slot that the daemon reclaims. Taking and preparing are separate so that a batch can be
 * put back untouched. */
#pragma once

#include "proto/ledger/context.h"

/* The swap FREE -> HELD. Returns the slot's new word, or 0 if the slot was not free. The only other
 * copy is poold_issue_() in poolclient_inline_ledger.h, which cannot include this header. */
static inline uint64_t slot_issue(const struct ledger *ledger, uint32_t index, uint16_t owner)
{
    uint64_t word = ledger_raw_word(ledger, index);
    uint64_t held = word_issued(word, owner_and_state(owner, SLOT_HELD));
    if (word_state(word) != SLOT_FREE || !ledger_swap(ledger, index, word, held))
        return 0;
    return held;
}

static inline void record_acquire(const struct ledger *ledger, struct record *record, uint64_t word,
                                  uint16_t site)
{
    /* A store costs the fast path more than a test, and a slot in frequent use has the tick
     * already. */
    uint64_t tick = load_relaxed(&ledger->header->tick);
    if (__builtin_expect(load_relaxed(&record->tick) != tick, 0))
        store_relaxed(&record->tick, tick);
    /* Release: pairs with slot_age() and slot_check_guard(), which take this as proof that the tick
     * and the guard are this holder's. */
    store_release(&record->acquired[word_generation(word) & 1], evidence_of_owner(word, site));
}

/* Takes the slot at `index`, if it is free. Returns its handle, or 0. */
uint64_t slot_take_at(const struct ledger_context *context, uint32_t index);

/* Room for handles that are `step` bytes apart. */
struct handle_array {
    void *first;
    size_t step;
    size_t count;
};

static inline uint64_t *handle_at(struct handle_array handles, size_t position)
{
    return (uint64_t *)(void *)((char *)handles.first + position * handles.step);
}

/* What a slot is given between being taken and being handed to its holder. */
struct preparation {
    int ttl_ms;           /* 0: the pool's; -1: none */
    uint16_t template_id; /* 0: none */
    bool parent;
    const void *bytes; /* the template's */
    size_t size;
};

/* Takes a hinted slot, else a used one, else one that was never used. Returns its handle, or 0. */
uint64_t slot_take(const struct ledger_context *context);
/* Takes the next slot that was never used. Returns its handle, or 0. */
uint64_t slot_take_unused(const struct ledger_context *context);
/* Takes all or none. */
bool slots_take(const struct ledger_context *context, struct handle_array handles);
/* Undoes the taking of slots whose handles nobody has seen, and zeroes those handles. */
void slots_put_back(const struct ledger_context *context, struct handle_array handles);
/* Counts the free slots, and stops at `enough`. */
uint32_t slots_count_free(const struct ledger_context *context, uint32_t enough);

/* Records the acquire, and does what the pool's features ask, apart from filling the slot. */
void slot_prepare(const struct ledger_context *context, uint64_t handle,
                  const struct preparation *how);
/* Returns how many of the slot's bytes slot_fill() has to write. */
size_t slot_fill_size(const struct ledger *ledger, const struct preparation *how);
/* Writes bytes [from, to) of the slot: the template's, and then the zeroes that `reset` asks
 * for. */
void slot_fill(const struct ledger *ledger, uint32_t index, const struct preparation *how,
               size_t from, size_t to);
