/* A message without a slot is carried by a slot all the same, so that it has every promise of one.
 * Each channel that needs those has an ephemeral pool of them, for whoever may use the channel. */
#pragma once

#include "daemon/model/channel.h"

/* Returns that pool. If it sets *created, the pool is still `starting`. */
struct pool *empty_pool_of(const struct channel *channel, bool *created, struct failure *failure);
/* Gives the pool, if there is one, the channel's new writers and readers. */
void empty_pool_follow_access(const struct channel *channel);
