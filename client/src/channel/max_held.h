/* Holds a subscriber to its max_held. It lists the handles that it has received, and looks which
 * of them it still holds only when the list is full, so a release costs nothing. */
#pragma once

#include "client/src/channel/endpoint.h"

static inline uint32_t channel_max_held(const poold_channel *channel)
{
    const struct channel_view *view = &channel->view;
    return channel_is_broadcast(view) ? load_relaxed(&channel_ring(view, channel->ring)->max_held)
                                      : 0;
}

/* Lowers *capacity to what the subscriber may still receive, or fails with E_QUOTA. It
 * needs the channel's lock, until max_held_count() has been called. */
int max_held_admit(struct channel_call *call, uint32_t max_held, size_t *capacity);
void max_held_count(poold_channel *channel, const poold_slot *slots, size_t count);
