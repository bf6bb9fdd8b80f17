/* Creates, changes and destroys channels. */
#pragma once

#include "daemon/model/endpoint.h"

/* `wanted` has the name, the mode or view.is_undecided, and perhaps the creator and `ephemeral`.
 * The channel has room for `depth`, and starts with the default limits and no history. Its memory
 * must fit the budget and the share of `by`, unless that is NULL: the file's channels count, but
 * are never refused. */
struct channel *channel_create(const struct channel *wanted, uint32_t depth,
                               const struct client *by, struct failure *failure);
int channel_set_limits(struct channel *channel, uint32_t depth, enum when_full when_full,
                       struct failure *failure);
/* Drops what is queued, and frees the channel. It must have no endpoints. */
void channel_destroy(struct channel *channel);
