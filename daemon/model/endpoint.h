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

    /* Only a receiver uses the rest. */
    uint32_t ring;
    uint32_t depth; /* this and `when_full` are a subscriber's own limits */
    enum when_full when_full;
    uint64_t first_dropped; /* the ring's count of drops when the endpoint opened */
    bool wants_no_sender;
    struct sender_watch watch;
};

/* Adds the endpoint to its client and its channel. It changes nothing in shared memory. */
void endpoint_register(struct endpoint *endpoint);
struct endpoint *endpoint_find(struct client *client, uint64_t id);
/* Returns how many slots its ring has dropped since the endpoint opened. */
uint64_t endpoint_dropped(const struct endpoint *endpoint);
int endpoint_store(struct endpoint *endpoint, struct failure *failure);
