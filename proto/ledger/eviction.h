/* Holds what thread caches (cache.h) and circuits (circuit.h) have in common. A thread commits a
 * step with a plain store, and then loads a gate. If that is open, the step has happened. To evict,
 * anyone closes the gate and makes a barrier. After that, the thread's last store is visible, or it
 * will find the gate closed. */
#pragma once

#include "proto/ledger/context.h"

/* A gate is  undrained:1 | undelivered:2 | epoch:29 | 0:8 | age:8 | 0:16.  The age is 0 while it is
 * closed, and otherwise 1 + the ticks since it opened, so that one load also gives the time. */
#define GATE_AGE_SHIFT 16
#define GATE_UNDELIVERED(way) (UINT64_C(1) << 61 << (way))
#define GATE_UNDRAINED (UINT64_C(1) << 63)

struct gate {
    _Atomic uint64_t word;
    _Atomic uint32_t opened_at;
    _Atomic uint32_t owner; /* 0: nobody has what it guards */
};

static inline uint32_t gate_epoch(uint64_t word)
{
    return (uint32_t)(word >> 32) & (UINT32_MAX >> 3);
}

static inline bool gate_is_open(const struct gate *gate)
{
    return (uint32_t)atomic_load(&gate->word) != 0;
}

/* Says whether the gate has not opened again since it was `word`. */
static inline bool gate_is_still(const struct gate *gate, uint64_t word)
{
    return gate_epoch(atomic_load(&gate->word)) == gate_epoch(word);
}

/* Says whether this process can evict. */
bool barrier_is_available(void);
/* A process must do this before its threads commit with plain stores. Returns false if it cannot.
 */
bool barrier_register(void);

/* Opens the next epoch, with these flags. Returns false if the pool allows that to nobody now. */
bool gate_open(const struct ledger *ledger, struct gate *gate, uint64_t flags);
/* Returns its word once it is closed. */
uint64_t gate_close(struct gate *gate);
/* Makes the barrier for a gate that was closed as `word`, unless it is drained, or *has_barrier
 * says that one has been made since. A client that the kernel refuses waits for the daemon's next
 * tick to drain it instead. Returns false if neither has happened. */
bool gate_make_barrier(const struct ledger_context *context, struct gate *gate, uint64_t word,
                       bool *has_barrier);
/* Clears a flag, unless the gate has opened again since it was `word`. */
void gate_clear(struct gate *gate, uint64_t word, uint64_t flag);
/* The daemon tells an open gate the time. Returns true if an eviction is due instead: the gate is
 * too old, or one was left half done. */
bool gate_tick(const struct ledger *ledger, struct gate *gate);

/* Describes one slot that is being evicted. */
struct eviction {
    const struct ledger *ledger;
    uint32_t index;
    uint64_t cached; /* its word */
    uint32_t opened_at;
};

static inline uint64_t eviction_admitted(const struct eviction *slot)
{
    return handle_make(slot->ledger, slot->index, slot->cached);
}

/* Returns the slot's word when `owner` holds it as `handle`, which it has got since its admission.
 */
static inline uint64_t eviction_held(const struct eviction *slot, uint64_t handle, uint16_t owner)
{
    uint64_t issues =
        (handle - eviction_admitted(slot)) >> __builtin_ctzll(slot->ledger->generation_unit);
    return word_with(slot->cached + issues * WORD_GENERATION_ONE, owner, SLOT_HELD);
}

/* These write evidence about the generation and owner of `held` to the slot's record, but never
 * over that of a later holder. `stamp` is the site, plus the gate's age. */
void eviction_record_acquire(const struct eviction *slot, uint64_t held, uint32_t stamp,
                             bool is_latest);
void eviction_record_release(const struct eviction *slot, uint64_t held, uint16_t site);
