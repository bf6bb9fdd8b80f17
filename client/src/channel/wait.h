/* Waiting on a channel: in a call, or through a descriptor in the program's event loop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/src/channel/endpoint.h"

enum awaited {
    AWAIT_ROOM,
    AWAIT_MESSAGE, /* or the last sender's going, if the receiver has asked for that */
    AWAIT_REPLY,   /* or a failed call, or a reply that another thread has set aside */
    AWAIT_PEERS,
};

/* This lasts for all the waits of one call. */
struct channel_wait {
    struct wait wait;
    enum awaited what;
    int timeout_ms;
    int64_t deadline; /* 0 until the first wait */
    uint64_t seen;    /* channel_reply_changes() or channel_peer_changes(), before the last look */
};

/* The fast paths leave a call for which this is true to the general path. */
static inline bool channel_refuses(const poold_channel *channel, int timeout_ms)
{
    return timeout_ms && is_interrupted(&channel->interrupts);
}

/* Call at the start of a call that may wait. Returns 0 or E_ABORTED. */
static inline int channel_wait_begin(poold_channel *channel, enum awaited what, int timeout_ms,
                                     struct channel_wait *out)
{
    *out = (struct channel_wait){
        .wait = wait_begin(&channel->client->connection, &channel->interrupts, timeout_ms),
        .what = what,
        .timeout_ms = timeout_ms};
    return wait_check(&out->wait);
}

/* Spins, and then sleeps. It may not return, or give E_FORKED; see wait_after_sleep(). */
int channel_wait(poold_channel *channel, struct channel_wait *waiting);
/* Has every thread that sleeps on this end of the channel look again. */
void channel_wake_sleepers(const poold_channel *channel);
/* See client_detect_restart(). */
int channel_detect_restart(poold_channel *channel, bool was_not_woken);

/* Each returns a number that changes when there is something new of its kind. */
uint64_t channel_reply_changes(const poold_channel *channel);
uint64_t channel_peer_changes(const poold_channel *channel);

/* Returns the poller's descriptor, which it makes if need be, or an error. */
int channel_poller_fd(poold_channel *channel, struct channel_poller *poller);
void channel_rearm_poller(poold_channel *channel, struct channel_poller *poller);

/* Call after each use of what the poller waits for. It leaves the descriptor, if there is one,
 * readable only if there is more to do. */
static inline void channel_rearm(poold_channel *channel, struct channel_poller *poller)
{
    if (load_relaxed(&poller->fd) >= 0)
        channel_rearm_poller(channel, poller);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
