/* A timer that fires ten times a second for as long as its callback has work, so that an unused
 * daemon does not wake at all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `callback` returns true if it wants another tick. */
void tick_start(bool (*callback)(void));
/* Call when a pool may have come into use. */
void tick_wake(void);
int64_t daemon_uptime_ms(void);
