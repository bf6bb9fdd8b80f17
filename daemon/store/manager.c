#include "daemon/store/manager.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/systemd.h"
#include "daemon/base/timer.h"
#include "proto/base/clock.h"

#define PAUSE_US 100
#define SLOW_LOOK_MS 20

static int64_t patience_ms = NEVER;
static bool is_full;
static int64_t silent_since = NEVER;
static int last_unread;
static bool owes_watchdog;
static struct list waiters = LIST_INIT(waiters);
static uv_timer_t look_timer;

static void on_look(uv_timer_t *timer);

bool manager_is_full(void)
{
    return is_full;
}

bool manager_is_silent_for(int64_t milliseconds)
{
    return silent_since != NEVER && clock_ms() - silent_since >= milliseconds;
}

static void note_unread(void)
{
    int unread = systemd_unread();
    if (silent_since == NEVER || unread < last_unread)
        silent_since = clock_ms();
    last_unread = unread;
}

int manager_send(const char *state, int fd)
{
    if (is_full && !patience_ms)
        return EAGAIN;
    int error;
    while ((error = systemd_notify(state, fd)) == EAGAIN) {
        note_unread();
        if (manager_is_silent_for(patience_ms)) {
            is_full = true;
            timer_start(&look_timer, on_look, 1);
            return error;
        }
        usleep(PAUSE_US);
    }
    silent_since = NEVER;
    return error;
}

static void answer_watchdog(uv_timer_t *timer)
{
    (void)timer;
    owes_watchdog = manager_send("WATCHDOG=1", -1) == EAGAIN;
}

/* Each waiter has at most one turn. One that waits again goes to the back. */
static void retry_waiters(bool even_if_full)
{
    const struct list *last = waiters.previous;
    for (bool more = !list_is_empty(&waiters); more && (even_if_full || !is_full);) {
        struct manager_waiter *waiter = container_of(waiters.next, struct manager_waiter, link);
        more = &waiter->link != last;
        list_remove(&waiter->link);
        waiter->retry(waiter);
    }
}

/* No poll can wait for an empty socket. Less room than that might never do for a request that needs
 * several messages. */
static void on_look(uv_timer_t *timer)
{
    static int last_stage;
    note_unread();
    is_full = last_unread > 0;
    if (!is_full && owes_watchdog)
        answer_watchdog(NULL);
    int stage = manager_is_silent_for(MANAGER_SLOW_MS) + manager_is_silent_for(MANAGER_STUCK_MS);
    retry_waiters(stage > last_stage);
    last_stage = stage;
    if (is_full)
        timer_start(timer, on_look, stage ? SLOW_LOOK_MS : 1);
    else
        silent_since = NEVER;
}

void manager_await(struct manager_waiter *waiter)
{
    list_append(&waiters, &waiter->link);
    if (!uv_is_active((uv_handle_t *)&look_timer))
        timer_start(&look_timer, on_look, 1);
}

void manager_set_patience(int64_t milliseconds)
{
    patience_ms = milliseconds;
}

void manager_notify_ready(const char *status)
{
    static uv_timer_t watchdog;
    char state[300];
    uint64_t limit_us = systemd_watchdog_us();
    snprintf(state, sizeof state, "READY=1\nSTATUS=%s", status);
    manager_send(state, -1);
    patience_ms = 0;
    if (!limit_us)
        return;
    uv_timer_init(uv_default_loop(), &watchdog);
    uv_timer_start(&watchdog, answer_watchdog, 0, limit_us / 4000 + 1);
}
