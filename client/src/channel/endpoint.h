/* A channel that a client has open. The client always has its memory, and waits on that; it asks
 * the daemon only for the step that it cannot take, on a brokered pool or for an assembly. */
#pragma once

#include "client/src/base/site_table.h"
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
    struct sender_watch watch;
    uint64_t first_dropped;
    struct watcher watcher;
    _Atomic int epoll_fd; /* the watcher's, for reading without a lock; -1 until it is asked for */
};

/* This thread, using the channel for one call. */
struct errand {
    struct channel_context courier;
    poold_channel *channel;
    struct origin origin;
};

struct errand errand_begin(poold_channel *channel, struct origin origin);
/* 0, or the error for using the channel in this role. */
int channel_check(const poold_channel *channel, bool to_send);
void channel_begin_exchange(const poold_channel *channel, struct exchange *exchange,
                            const char *method);
/* Is there room for a sender; or for a receiver, a slot or the end of its senders? */
bool channel_is_ready(poold_channel *channel);
/* See client_look_out(). */
int channel_look_out(poold_channel *channel, bool has_slept);
/* Until it is ready. *deadline is 0 at first, and kept between the calls for one timeout. */
int channel_wait(poold_channel *channel, int timeout_ms, int64_t *deadline);
/* Call when a receiver that has a descriptor is done: leaves that readable just if it is ready. */
void channel_settle_fd(poold_channel *channel);
void channels_free(poold_client *client);

/* Between two polls. */
static inline void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
