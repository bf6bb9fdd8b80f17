/* Sends messages to the service manager, which may be slow or stopped, and answers its watchdog.
 *
 * Once its socket has been found full, nothing is sent until it has read all that is there. Then
 * those who have waited take turns. */
#pragma once

#include <stdint.h>

#include "proto/base/list.h"

/* A manager is slow, and then stuck, when its socket is full and it has read nothing for so long.
 */
#define MANAGER_SLOW_MS 200
#define MANAGER_STUCK_MS 4000

struct manager_waiter {
    struct list link;
    void (*retry)(struct manager_waiter *waiter);
};

/* `fd` may be -1. Returns 0, EAGAIN if the socket is full, or another errno. */
int manager_send(const char *state, int fd);
bool manager_is_full(void);
bool manager_is_silent_for(int64_t milliseconds);
/* After EAGAIN, this has `retry` called once: when there is room, or the manager turns slow or
 * stuck. */
void manager_await(struct manager_waiter *waiter);
/* Makes a send wait for room, until the manager has been silent for so long. That is for ever
 * until the daemon is ready, and then 0. */
void manager_set_patience(int64_t milliseconds);

/* Says that the daemon is ready, and starts answering the watchdog. */
void manager_notify_ready(const char *status);
