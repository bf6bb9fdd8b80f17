/* Sending and receiving on a circuit, and ending one. */
#pragma once

#include "client/src/channel/endpoint.h"
#include "proto/channel/circuit_delivery.h"

/* This is returned in place of a count if the circuit cannot take the step, and has to be ended. */
#define CIRCUIT_UNFIT SIZE_MAX

/* These return how many slots have moved, which is 0 if the queue is full, or empty. The caller has
 * checked the channel's role. */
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
