/* One end of a channel. The client always maps the channel's memory, and waits on that. It asks the
 * daemon only for a step that it cannot take itself: in a brokered pool, or for an assembly. */
#pragma once

#include "client/src/model/call_site.h"
#include "proto/channel/delivery.h"

/* A descriptor for the program's event loop. */
struct channel_poller {
    struct watcher watcher;
    _Atomic int fd;         /* watcher.fd, readable without a lock; -1 until the program asks */
    _Atomic bool is_raised; /* the library has made it readable, and not cleared that since */
};

/* See max_held.h. */
struct received_handles {
    poold_handle *handles;
    size_t count;
    size_t capacity;
};

/* See replies.h. */
struct replies {
    struct list set_aside;
    _Atomic uint32_t count;         /* of those */
    _Atomic uint32_t changes;       /* goes up with each that is set aside */
    _Atomic uint32_t failures_seen; /* the ring's `failures`, when no call was left failed */
    uint64_t polled;                /* a call that was in flight at the tick `polled_at` */
    uint32_t polled_at;
};

struct reply_set_aside {
    struct list node;
    poold_message message;
};

/* See circuit_opening.h. Only the one sending thread uses it. */
struct circuit_policy {
    uint32_t looked_at; /* a tick */
    uint32_t sleeps;    /* of both ends, by then */
    uint32_t looks, looks_to_wait;
    _Atomic bool is_due;     /* for a look; any sending thread sets this */
    bool was_two_way;        /* its last circuit */
    uint32_t carried_before; /* by its circuits, when that one opened */
};

#define MANY_THREADS SIZE_MAX

struct poold_channel {
    poold_client *client;
    struct channel_view view;
    struct list in_client;
    uint64_t endpoint;
    bool sends;
    bool has_old_daemon;         /* which knows only channels of layout 1 */
    _Atomic uint32_t interrupts; /* see struct wait */
    int64_t spin_ns;
    /* Its poold_thread_v2; 0 until there is one; or MANY_THREADS. */
    _Atomic size_t sending_thread;
    struct circuit_policy circuit_policy;
    struct channel_poller poller;
    struct channel_poller peers_poller;
    _Atomic uint64_t peer_changes_seen;
    _Atomic(poold_pool *) empty_pool; /* whose slots carry its empty messages, once it needs one */

    /* Only a receiver or a service's caller uses these. */
    uint32_t ring; /* see channel_own_ring() */
    bool read_only;
    bool wants_no_sender;
    struct sender_watch senders;
    _Atomic uint64_t told_no_sender; /* 1 + the channel's sender_joins when it last said so */
    uint64_t first_dropped;
    uint64_t first_position;
    _Atomic uint32_t last_header_size, last_call; /* which only guide prefetches */
    pthread_mutex_t lock;                         /* guards the next two */
    struct received_handles received;
    struct replies replies;
};

static inline uint32_t channel_own_ring(const poold_channel *channel)
{
    return channel_ring_for(&channel->view, channel->ring);
}

/* The channel context of one send or receive. */
struct channel_call {
    struct channel_context context;
    poold_channel *channel;
    struct caller caller;
    bool reads_envelopes; /* `context_for` then gives E_NOT_OPEN if they have yet to be mapped */
};

enum channel_use {
    USE_SEND,
    USE_SEND_MESSAGE,
    USE_RECEIVE_SLOT,
    USE_RECEIVE_MESSAGE,
    USE_CALL,
    USE_REPLY,
    USE_PEERS,
    USE_DESCRIPTOR,
};

struct channel_call channel_call_begin(poold_channel *channel, struct caller caller);
/* Returns 0, or the error for using the channel in this way. */
int channel_check(const poold_channel *channel, enum channel_use use);
/* Fails with E_NO_SERVER if the channel is a service without any. */
int channel_check_servers(const poold_channel *channel);
void channel_begin_exchange(const poold_channel *channel, struct exchange *exchange,
                            const char *method);
void channel_free(poold_channel *channel);
/* Asks the daemon for the endpoint, maps the channel, and adds it to the client. */
int channel_open(poold_channel *channel, const char *name, const poold_channel_options *options);
