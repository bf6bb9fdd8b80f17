#include "daemon/base/timer.h"

#include <uv.h>

#include "proto/base/clock.h"

static uv_timer_t timer;
static bool (*on_tick)(void);
static int64_t started_at;

static void on_timer(uv_timer_t *handle)
{
    (void)handle;
    if (on_tick())
        tick_wake();
}

void tick_wake(void)
{
    if (uv_is_active((uv_handle_t *)&timer))
        return;
    uv_update_time(uv_default_loop());
    uv_timer_start(&timer, on_timer, TICK_MS - (uint64_t)clock_ms() % TICK_MS, 0);
}

void tick_start(bool (*callback)(void))
{
    on_tick = callback;
    started_at = clock_ms();
    uv_timer_init(uv_default_loop(), &timer);
    tick_wake();
}

int64_t daemon_uptime_ms(void)
{
    return clock_ms() - started_at;
}
