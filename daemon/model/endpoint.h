/* That a client has a channel open, to send or to receive. An endpoint lasts until it is closed or
 * its client has been reclaimed. */
#pragma once

#include "daemon/model/channel.h"
#include "daemon/net/call.h"

struct endpoint {
    struct list in_client;
    struct list in_channel;
    uint64_t id;
    struct client *client;
    struct channel *channel;
    void *record; /* in the store */
    bool sends;

    /* Of a receiver. */
    uint32_t ring;
    uint32_t depth; /* with `when_full`, of a subscriber */
    enum when_full when_full;
    uint64_t first_dropped; /* the ring's count when it opened */
    bool wants_no_sender;
    struct sender_watch watch;
};

/* `wanted` has the fields from `client` to `wants_no_sender` that are the client's to choose. */
struct endpoint *endpoint_open(const struct endpoint *wanted, struct failure *failure);
/* Adds one to its client and its channel, and changes nothing that is shared. */
void endpoint_enlist(struct endpoint *endpoint);
/* May destroy an ephemeral channel. */
void endpoint_close(struct endpoint *endpoint);
void endpoints_close_all(struct client *client);
struct endpoint *endpoint_find(struct client *client, uint64_t id);
/* By the key "endpoint". NULL, with the call's failure filled, on any failure so far. */
struct endpoint *endpoint_from_request(struct call *call);
/* Since it opened. */
uint64_t endpoint_dropped(const struct endpoint *endpoint);
