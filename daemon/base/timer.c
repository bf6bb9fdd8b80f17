#include "daemon/base/timer.h"

#include <stdlib.h>
#include <uv.h>

#include "proto/base/clock.h"

static uv_timer_t tick_timer;
static bool (*on_tick)(void);
static int64_t started_at;

void timer_start(uv_timer_t *timer, uv_timer_cb callback, uint64_t delay_ms)
{
    if (!timer->loop)
        uv_timer_init(uv_default_loop(), timer);
    uv_update_time(uv_default_loop());
    uv_timer_start(timer, callback, delay_ms, 0);
}

void timer_start_by(uv_timer_t *timer, uv_timer_cb callback, int64_t *due, int64_t time)
{
    if (time >= *due)
        return;
    *due = time;
    int left = deadline_left(time);
    timer_start(timer, callback, left ? (uint64_t)left : 1);
}

void timer_repeat(uv_timer_t *timer, uv_timer_cb callback, uint64_t period_ms)
{
    if (uv_is_active((uv_handle_t *)timer))
        return;
    timer_start(timer, callback, period_ms);
    uv_timer_set_repeat(timer, period_ms);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void timer_free_with(uv_timer_t *timer, void *object)
{
    timer->data = object;
    if (timer->loop)
        uv_close((uv_handle_t *)timer, on_closed);
    else
        free(object);
}

static void on_timer(uv_timer_t *handle)
{
    (void)handle;
    if (on_tick())
        tick_wake();
}

void tick_wake(void)
{
    if (!uv_is_active((uv_handle_t *)&tick_timer))
        timer_start(&tick_timer, on_timer, TICK_MS - (uint64_t)clock_ms() % TICK_MS);
}

void tick_start(bool (*callback)(void))
{
    on_tick = callback;
    started_at = clock_ms();
    tick_wake();
}

int64_t daemon_uptime_ms(void)
{
    return clock_ms() - started_at;
}
