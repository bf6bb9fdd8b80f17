/* One end of a channel. The client always maps the channel's memory, and waits on that. It asks the
 * daemon only for a step that it cannot take itself: in a brokered pool, or for an assembly. */
#pragma once

#include "client/src/model/call_site.h"
#include "proto/channel/delivery.h"

struct poold_channel {
    poold_client *client;
    struct channel_view view;
    struct list in_client;
    uint64_t endpoint;
    bool sends;
    _Atomic uint32_t interrupts; /* see struct wait */
    int64_t spin_ns;

    /* Only a receiver uses these. */
    uint32_t ring;
    bool read_only;
    bool wants_no_sender;
    struct sender_watch senders;
    uint64_t first_dropped;
    struct watcher watcher;
    _Atomic int epoll_fd; /* watcher.fd, readable without a lock; -1 until the program asks */
};

/* The channel context of one send or receive. */
struct channel_call {
    struct channel_context context;
    poold_channel *channel;
    struct caller caller;
};

struct channel_call channel_call_begin(poold_channel *channel, struct caller caller);
/* Returns 0, or the error for using the channel in this role. */
int channel_check(const poold_channel *channel, bool to_send);
void channel_begin_exchange(const poold_channel *channel, struct exchange *exchange,
                            const char *method);
void channel_free(poold_channel *channel);
/* Asks the daemon for the endpoint, maps the channel, and adds it to the client. */
int channel_open(poold_channel *channel, const char *name, const poold_channel_options *options);
