/* That a client has a channel open, to send or to receive. An endpoint lasts until it is closed or
 * its client has been reclaimed. */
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
    void *stored; /* in the store */
    bool sends;

    /* Of a receiver. */
    uint32_t ring;
    uint32_t depth; /* with `when_full`, of a subscriber */
    enum when_full when_full;
    uint64_t first_dropped; /* the ring's count when it opened */
    bool wants_no_sender;
    struct sender_watch watch;
};

/* Adds one to its client and its channel, and changes nothing that is shared. */
void endpoint_register(struct endpoint *endpoint);
struct endpoint *endpoint_find(struct client *client, uint64_t id);
/* Since it opened. */
uint64_t endpoint_dropped(const struct endpoint *endpoint);
int endpoint_store(struct endpoint *endpoint, struct failure *failure);
