/* An endpoint says that a client has a channel open, to send or to receive. It lasts until it is
 * closed or its client has been reclaimed. */
#pragma once

#include "daemon/model/channel.h"
#include "daemon/model/client.h"
#include "proto/channel/delivery.h"

struct endpoint {
    struct list in_client;
    struct list in_channel;
    uint64_t id;
    struct client *client;
    struct channel *channel;
    void *block; /* in the store */
    bool sends;

    /* 0 for a protocol client. A library says which CHANNEL_LAYOUT_VERSION it honours. */
    uint32_t layout;
    bool wants_timestamps;

    /* Only a receiver or a service's caller uses the rest. */
    uint32_t ring;  /* see channel_ring_for() */
    uint32_t depth; /* this and the next two are a subscriber's own limits */
    enum when_full when_full;
    uint32_t max_held;       /* 0: the channel's */
    bool has_own_depth;      /* it gave this itself, so no sender's default replaces it */
    bool has_own_when_full;  /* likewise */
    uint64_t first_dropped;  /* the ring's count of drops when the endpoint opened */
    uint64_t first_position; /* of the message whose sequence number is 1 */
    bool wants_no_sender;
    struct sender_watch watch;
};

/* Adds the endpoint to its client and its channel. It changes nothing in shared memory. */
void endpoint_register(struct endpoint *endpoint);
void endpoint_unregister(struct endpoint *endpoint);
struct endpoint *endpoint_find(struct client *client, uint64_t id);
static inline uint32_t endpoint_ring(const struct endpoint *endpoint)
{
    return channel_ring_for(&endpoint->channel->view, endpoint->ring);
}

/* Returns true for a subscriber, and for a service's caller. */
bool endpoint_has_own_ring(const struct endpoint *endpoint);
/* Returns the most messages that a subscriber may hold, or 0 for no limit. */
uint32_t endpoint_max_held(const struct endpoint *endpoint);
/* Writes the limits of an endpoint's own ring to the shared memory. */
void endpoint_publish(const struct endpoint *endpoint);
/* Returns how many slots its ring has dropped since the endpoint opened. */
uint64_t endpoint_dropped(const struct endpoint *endpoint);
int endpoint_store(struct endpoint *endpoint, struct failure *failure);
