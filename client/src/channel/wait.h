/* Waiting for a channel. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/src/channel/endpoint.h"

/* See client_detect_restart(). */
int channel_detect_restart(poold_channel *channel, bool was_not_woken);
/* Until it is ready. *deadline is 0 at first, and kept between the calls for one timeout. */
int channel_wait(poold_channel *channel, int timeout_ms, int64_t *deadline);
/* Call when a receiver that has a descriptor is done: leaves that readable just if it is ready. */
void channel_rearm_fd(poold_channel *channel);

/* Between two polls. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
