/* Waiting until a channel is ready: for a sender when it has room, and for a receiver when it has a
 * slot or has lost its last sender. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/src/channel/endpoint.h"

/* Spins, and then sleeps. *deadline starts as 0, and lasts for all the waits of one call. */
int channel_wait(poold_channel *channel, int timeout_ms, int64_t *deadline);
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
