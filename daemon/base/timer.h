/* Starts timers on the loop, and runs the tick. That is a timer which fires ten times a second for
 * as long as its callback has work, so that an unused daemon does not wake at all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

/* Fires once, `delay_ms` from now. These three initialise a timer that is still zeroed. */
void timer_start(uv_timer_t *timer, uv_timer_cb callback, uint64_t delay_ms);
/* Fires at `time`, unless *due says that it will fire earlier. The callback resets that to NEVER.
 */
void timer_start_by(uv_timer_t *timer, uv_timer_cb callback, int64_t *due, int64_t time);
/* Fires every `period_ms`, unless it is running already. */
void timer_repeat(uv_timer_t *timer, uv_timer_cb callback, uint64_t period_ms);
/* Stops the timer, and frees the object that contains it once the loop has let go of it. */
void timer_free_with(uv_timer_t *timer, void *object);

/* `callback` returns true if it wants another tick. */
void tick_start(bool (*callback)(void));
/* Call this when a pool may have come into use. */
void tick_wake(void);
int64_t daemon_uptime_ms(void);
