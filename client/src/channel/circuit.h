/* Sending and receiving on a circuit, and deciding when a queue gets one.
 *
 * A sender opens one after a run of sends during which neither end slept, if the daemon says that
 * the queue has just these two ends. Each opening doubles the run that the next one needs. If
 * the sender keeps sending what it has just released, it tries a two-way circuit. The queue on
 * which its peer then sends such a slot becomes the way back. */
#pragma once

#include "client/src/channel/endpoint.h"
#include "client/src/model/pool.h"
#include "proto/channel/circuit_delivery.h"

#define CIRCUIT_SENDS_BETWEEN_LOOKS 1024

/* This is returned in place of a count if the circuit cannot take the step, and has to be ended. */
#define CIRCUIT_UNFIT SIZE_MAX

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

/* These return how many slots have moved, which is 0 if the queue is full, or empty. The caller has
 * checked the channel's role, and a receiver has found the ring empty. */
size_t circuit_send(poold_channel *channel, const poold_slot *slots, size_t count,
                    const poold_site *site);
size_t circuit_receive(poold_channel *channel, poold_slot *out, size_t capacity,
                       const poold_site *site);
/* Call after a step of circuit_step.h that is in doubt. Returns true if it counts. */
bool circuit_settle_step(poold_channel *channel, poold_handle handle);
/* Says whether a send or a receive would now do anything but return 0. */
bool circuit_is_ready(poold_channel *channel);

void channel_end_named_circuit(poold_channel *channel, uint64_t name);

static inline void channel_end_circuit(poold_channel *channel)
{
    uint64_t name = channel_circuit(&channel->view);
    if (name)
        channel_end_named_circuit(channel, name);
}
