/* Waiting until a channel is ready: for a sender when it has room, and for a receiver when it has a
 * slot or has lost its last sender. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/src/channel/endpoint.h"

/* This lasts for all the waits of one call. */
struct channel_wait {
    struct wait wait;
    int timeout_ms;
    int64_t deadline; /* 0 until the first wait */
};

/* The fast paths leave a call for which this is true to the general path. */
static inline bool channel_refuses(const poold_channel *channel, int timeout_ms)
{
    return is_interrupted(&channel->interrupts) && timeout_ms;
}

/* Call at the start of a send or a receive. Returns 0 or E_ABORTED. */
static inline int channel_wait_begin(poold_channel *channel, int timeout_ms,
                                     struct channel_wait *out)
{
    *out = (struct channel_wait){
        wait_begin(&channel->client->connection, &channel->interrupts, timeout_ms), timeout_ms, 0};
    return wait_check(&out->wait);
}

/* Spins, and then sleeps. It may not return, or give E_FORKED; see wait_after_sleep(). */
int channel_wait(poold_channel *channel, struct channel_wait *waiting);
/* Has every thread that sleeps on this end of the channel look again. */
void channel_wake_sleepers(const poold_channel *channel);
/* See client_detect_restart(). */
int channel_detect_restart(poold_channel *channel, bool was_not_woken);
/* Call after a receive: leaves the descriptor, if any, readable only if the channel is ready. */
void channel_rearm_fd(poold_channel *channel);

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
