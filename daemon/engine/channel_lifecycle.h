/* Creates channels, changes their limits and destroys them. */
#pragma once

#include "daemon/model/channel.h"

/* `wanted` has the name, the mode, and perhaps the creator and `ephemeral`. The channel has room
 * for `depth`, and starts with the default limits. */
struct channel *channel_create(const struct channel *wanted, uint32_t depth,
                               struct failure *failure);
int channel_set_limits(struct channel *channel, uint32_t depth, enum when_full when_full,
                       struct failure *failure);
/* Drops what is queued, and frees the channel. It must have no endpoints. */
void channel_destroy(struct channel *channel);
