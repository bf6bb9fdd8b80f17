/* Deciding when a queue gets a circuit, and of which kind.
 *
 * A sender opens one after a run of sends during which neither end slept, if the daemon says that
 * the queue has just these two ends. Each opening doubles the run that the next one needs. If
 * the sender keeps sending what it has just released, it tries a two-way circuit. The queue on
 * which its peer then sends such a slot becomes the way back. */
#pragma once

#include "client/src/channel/endpoint.h"
#include "client/src/model/pool.h"

#define CIRCUIT_SENDS_BETWEEN_LOOKS 1024

void circuit_note_new_sender(poold_channel *channel);

/* Call before looking for a circuit, at any send. A sender that has several threads gets none. */
static inline void circuit_note_sender(poold_channel *channel)
{
    size_t known = channel->sending_thread;
    if (!known || (known != poold_thread_v2 && known != MANY_THREADS))
        circuit_note_new_sender(channel);
}

/* Says whether to call circuit_consider() before a send on the fast path. */
static inline bool circuit_is_due(const poold_channel *channel, poold_pool *pool)
{
    const struct pool_thread *own = pool_own(pool);
    return load_relaxed(&channel->circuit_policy.is_due) ||
           (own->inlined.circuit.is_two_way && !own->inlined.circuit.sending.name);
}

/* Gives the queue a circuit, if it should have one. `handle` is about to be sent. */
void circuit_consider(poold_channel *channel, poold_pool *pool, poold_handle handle);
