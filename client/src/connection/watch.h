/* Descriptors for a program's event loop that stay the same while the link's socket is replaced.
 * While the daemon is absent they are readable now and then, so that the program calls in and the
 * link is tried again. All of this is called under the link's lock.
 *
 * Each is an epoll that has the socket and the timer itself. Linux lets a file wake the program's
 * epoll by way of 500 others, but of only 100 if there were one more between. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/list.h"

#define WATCH_LIMIT 500
/* The `data.u32` of an event that is the link's; the watcher's own source has 0. */
#define WATCH_SHARED 1
#define WATCH_SOURCES 3

struct watcher {
    int fd; /* -1 until it has joined */
    uint32_t socket_events;
    int source; /* a descriptor of its own, which stays its owner's */
    uint32_t source_events;
    struct list in_watch;
};

struct watch {
    struct list watchers;
    unsigned count;
    int timer;
    int socket; /* -1 while there is none to watch */
    bool is_polling;
    bool lacks_socket; /* the kernel refused it to a watcher, so the timer stands in for it */
};

void watch_init(struct watch *watch, int socket);
void watch_destroy(struct watch *watch);
/* Makes the watcher's descriptor, unless it has one. Returns that, or sets and returns an error. */
int watch_join(struct watch *watch, struct watcher *watcher);
/* The caller closes the descriptor. */
void watch_leave(struct watch *watch, struct watcher *watcher);
/* Call with -1 before the socket is replaced. */
void watch_socket(struct watch *watch, int socket);
void watch_set_polling(struct watch *watch, bool is_polling);
/* Until the next tick. A watcher that lacks the socket is given it, if it can be by now. */
void watch_drain_timer(struct watch *watch);
