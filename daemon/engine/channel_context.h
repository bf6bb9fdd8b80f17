/* The daemon as a sender or a receiver on a channel, for a client or for itself. */
#pragma once

#include "daemon/model/channel.h"
#include "daemon/model/intent.h"
#include "proto/channel/delivery.h"

/* The daemon acting for `client`, or for itself if that is NULL. */
struct daemon_channel_context {
    struct channel_context base;
    struct client *client;
    uint16_t site;
    struct intent *intent; /* of a transfer */
    struct pool *unopened; /* after E_NOT_OPEN */
};

struct daemon_channel_context channel_context_for(struct channel *channel, struct client *client,
                                                  uint16_t site);
/* Gives up what is in one ring. Returns how many slots that was. */
uint32_t channel_empty_ring(struct channel *channel, uint32_t ring);
/* Wakes everyone who waits on it, for a change that the daemon has made. */
void channel_wake_all(struct channel *channel);
/* For a slot whose sender has left: QUEUED if it was committed, and otherwise given up. */
void channel_settle_slot(struct pool *pool, uint32_t index, uint64_t word);
/* Gives up what is in each of these rings. */
void channel_empty_rings(struct channel *channel, uint64_t rings);
