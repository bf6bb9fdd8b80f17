/* Warns when the depths of the channels that carry a pool's slots add up to the whole pool, since
 * stalled receivers could then leave its senders with nothing to acquire. Which pools a channel
 * carries is known from the first slot of each that it is sent. */
#pragma once

#include "daemon/model/channel.h"

void depths_changed(void);
/* Emits the warning for each pool that is newly at risk, and updates `has_lossy_receivers`. It is
 * cheap unless something changed. */
void depths_check(void);
bool channel_carries(const struct channel *channel, const struct pool *pool);
/* Returns the most slots of the pool that all channels together could hold. */
uint64_t depths_of_pool(const struct pool *pool);
