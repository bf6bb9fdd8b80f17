/* The fast path of channels: plain slots of a plain direct pool, through a queue that has room. It
 * makes the same transitions as the general path, and leaves everything else to that: it moves as
 * many of the leading slots as it can, which may be none, and reports nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "client/src/channel/endpoint.h"

/* These wake whoever waits. The first checks the channel itself. */
bool fast_send_one(poold_channel *channel, const poold_slot *slot, bool reuses_tag,
                   const poold_site *site);
bool fast_receive_one(poold_channel *channel, poold_slot *out, const poold_site *site);

/* These leave that to the caller, who has checked the channel. */
size_t fast_send(poold_channel *channel, const poold_slot *slots, size_t count,
                 const poold_site *site);
size_t fast_receive(poold_channel *channel, poold_slot *out, size_t capacity,
                    const poold_site *site);

/* A receiver that polls the cells which a sender is writing takes their cache line away for each of
 * them. So a sender announces a run as a burst, and a receiver of batches that has nothing older to
 * take lets it finish, for a few microseconds at most. Nothing but speed depends on this. */
bool burst_is_next(const poold_channel *channel);
void burst_wait(const poold_channel *channel);
