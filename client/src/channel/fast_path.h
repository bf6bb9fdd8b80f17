/* The fast path of channels: slots without flags, of a pool whose fast path is open, through a
 * queue that has room. It makes the general path's transitions for as many of the leading slots as
 * it can, which may be none. It reports nothing, and leaves the rest to the general path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "client/src/channel/endpoint.h"

/* These wake any waiting peers. The first also checks the channel's role. */
bool fast_send_one(poold_channel *channel, const poold_slot *slot, bool reuses_tag,
                   const poold_site *site);
bool fast_receive_one(poold_channel *channel, poold_slot *out, const poold_site *site);

/* For these, the caller checks the channel and wakes the peers. */
size_t fast_send(poold_channel *channel, const poold_slot *slots, size_t count,
                 const poold_site *site);
size_t fast_receive(poold_channel *channel, poold_slot *out, size_t capacity,
                    const poold_site *site);

/* A receiver that polls cells while a sender writes them takes the cache line away at each cell. So
 * a sender announces a run as a burst, and a batch receiver with nothing older to take lets it
 * finish, for a few microseconds at most. Only speed depends on this. */
bool burst_is_next(const poold_channel *channel);
void burst_wait(const poold_channel *channel);
