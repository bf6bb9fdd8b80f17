/* A thread's ends of a circuit, for the steps that need no channel: the sender's acquire and the
 * receiver's release. poolclient_inline_circuit.h has their common case, proto/ledger/circuit.h the
 * protocol, and channel/circuit.h the rest. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/circuit.h"

static inline struct circuit *end_circuit(const struct poold_end_ *end)
{
    return (struct circuit *)(void *)end->gate;
}

static inline struct circuit_way *end_way(const struct poold_end_ *end)
{
    return (struct circuit_way *)(void *)end->way;
}

/* Puts a thread's end to use, with no channel yet. */
void end_begin(struct pool_thread *own, struct poold_end_ *end, struct circuit *circuit,
               unsigned way);

/* These need an end that is in use, and a site that the pool allows. The first takes all `count`
 * slots or none. The second releases the leading slots, and returns how many. */
bool circuit_acquire(poold_pool *pool, poold_slot *out, size_t count, uint16_t site);
size_t circuit_release(poold_pool *pool, const poold_slot *slots, size_t count, uint16_t site);
/* Call after an inlined acquire that is in doubt. Returns true, with the slot, if it counts. */
bool circuit_settle_acquire(poold_pool *pool, poold_slot *out);

/* The sender reads how far its receiver has come. */
void circuit_refresh(struct pool_thread *own);
/* Drains the circuit, and gives this end up, or both if it is two-way. Returns true if the verdict
 * is the end's last word. */
bool circuit_give_up(poold_pool *pool, struct poold_end_ *end);
/* Gives the end up if its gate has closed. Returns true if it is now unused. */
bool circuit_end_is_free(poold_pool *pool, struct poold_end_ *end);
