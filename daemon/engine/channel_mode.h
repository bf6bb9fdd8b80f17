/* Decides the mode of a channel that was opened without one, so that the order in which its users
 * start does not matter. proto/channel/channel.h says how clients follow. */
#pragma once

#include "daemon/model/endpoint.h"

/* Returns the ring that a new receiver gets if the channel becomes a broadcast. If there is none
 * left, the channel stays a queue. */
uint32_t channel_reserve_ring(struct channel *channel);
/* Makes `mode` the channel's for good, or fails with E_CONFLICT. A queue with slots in it becomes a
 * broadcast only `for_subscriber`, who is to get them in ring 0. */
int channel_state_mode(struct channel *channel, enum channel_mode mode, bool for_subscriber,
                       struct failure *failure);
