/* Gives the daemon a channel context, with which it sends, receives and drops slots. */
#pragma once

#include "daemon/model/channel.h"
#include "daemon/model/intent.h"
#include "proto/channel/delivery.h"

/* The daemon acts for `client`, or for itself if that is NULL. */
struct daemon_channel_context {
    struct channel_context base;
    struct client *client;
    uint16_t site;
    struct intent *intent; /* of a transfer */
    uint64_t *position;    /* if set, a receive records its cell's position here */
    struct pool *unopened; /* the pool that caused an E_NOT_OPEN */
};

struct daemon_channel_context channel_context_for(struct channel *channel, struct client *client,
                                                  uint16_t site);
/* Drops the slots that are in one ring, and returns their number. */
uint32_t channel_empty_ring(struct channel *channel, uint32_t ring);
/* Wakes everyone who waits on the channel, after a change that the daemon has made. */
void channel_wake_all(struct channel *channel);
/* Settles a slot whose sender has left. It becomes QUEUED if it is in a cell, or else is freed. */
void channel_settle_slot(struct pool *pool, uint32_t index, uint64_t word);
