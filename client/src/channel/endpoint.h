/* A channel that a client has open. The client always has its memory, and waits on that; it asks
 * the daemon only for the step that it cannot take, on a brokered pool or for an assembly. */
#pragma once

#include "client/src/model/call_site.h"
#include "proto/channel/delivery.h"

struct poold_channel {
    poold_client *client;
    struct channel_view view;
    struct list in_client;
    uint64_t endpoint;
    bool sends;
    int64_t spin_ns;

    /* Of a receiver. */
    uint32_t ring;
    bool read_only;
    bool wants_no_sender;
    struct sender_watch senders;
    uint64_t first_dropped;
    struct watcher watcher;
    _Atomic int epoll_fd; /* the watcher's, for reading without a lock; -1 until it is asked for */
};

/* This thread, using the channel for one call. */
struct channel_call {
    struct channel_context context;
    poold_channel *channel;
    struct caller caller;
};

struct channel_call channel_call_begin(poold_channel *channel, struct caller caller);
/* 0, or the error for using the channel in this role. */
int channel_check(const poold_channel *channel, bool to_send);
void channel_begin_exchange(const poold_channel *channel, struct exchange *exchange,
                            const char *method);
void channel_free(poold_channel *channel);
int channel_open(poold_channel *channel, const char *name, const poold_channel_options *options);
