/* A thread's end of a circuit, for the steps that need no channel: the sender's acquire and the
 * receiver's release. proto/ledger/circuit.h has the protocol, and channel/circuit.h the rest. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/circuit.h"

/* Commits an end's counts. Returns false if the gate is closed: the step may have counted or not.
 */
ALWAYS_INLINE bool circuit_commit(const struct circuit_end *end, _Atomic uint64_t *to,
                                  uint64_t word)
{
    /* Release: publishes the entry, the evidence and the slot's bytes to whoever reads the word. */
    store_release(to, word);
    return poold_gate_((const uint64_t *)&end->shared->gate.word);
}

/* Returns the site plus the gate's age. */
ALWAYS_INLINE uint32_t circuit_stamp(const struct circuit_end *end, uint16_t site)
{
    return (uint32_t)load_relaxed(&end->shared->gate.word) + site;
}

/* The sender reads how far the receiver has come. */
void circuit_refresh(struct circuit_end *end);
/* Drains the circuit, and gives this end up. Returns true if the verdict is the end's last word. */
bool circuit_give_up(poold_pool *pool, struct circuit_end *end);

/* These need an end that is in use, and the pool's fast path open for the site. The first takes all
 * `count` slots or none. The second releases the leading slots, and returns how many. */
bool circuit_acquire(poold_pool *pool, poold_slot *out, size_t count, uint16_t site);
size_t circuit_release(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site);
