/* The fast path of channels: slots without flags, of a pool whose fast path is open, through a
 * queue that has room. It makes the general path's transitions for as many of the leading slots as
 * it can, which may be none. It reports nothing, and leaves the rest to the general path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "client/src/channel/circuit.h"
#include "client/src/channel/max_held.h"
#include "client/src/channel/wait.h"

/* The general path rearms a descriptor, and follows a change of mode. */
static inline bool fast_receive_applies(const poold_channel *channel, int timeout_ms)
{
    return !channel->sends && channel->client->is_ours && load_relaxed(&channel->poller.fd) < 0 &&
           !channel_refuses(channel, timeout_ms) && !channel->view.is_undecided;
}

/* Says whether an empty ring is all that a receive without a timeout has to report. */
static inline bool fast_poll_applies(const poold_channel *channel)
{
    return !channel->wants_no_sender && !channel_max_held(channel);
}

int channel_report_empty(poold_channel *channel);

/* These wake any waiting peers. The first also checks the channel's role. */
bool fast_send_one(poold_channel *channel, const poold_slot *slot, bool reuses_tag,
                   const poold_site *site);
bool fast_receive_one(poold_channel *channel, poold_slot *out, const poold_site *site);
/* These serve a service too, and the caller checks the channel. `envelope` may be NULL. */
bool fast_send_message(poold_channel *channel, const poold_slot *slot,
                       const struct envelope *envelope, const poold_site *site);
bool fast_receive_message(poold_channel *channel, poold_message *out, const poold_site *site);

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
