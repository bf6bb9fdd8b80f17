/* Descriptors for a program's event loop, which stay the same when the connection's socket is
 * replaced. While the daemon is absent a timer makes them readable now and then, so that the
 * program calls the library and that tries to reconnect. Call all of this under the connection's
 * lock.
 *
 * Each descriptor is an epoll that holds the socket and the timer directly, because Linux limits
 * the wake-up paths from one file: to 500 at this depth of nesting, and to 100 at the next. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/list.h"

#define WATCH_LIMIT 500
/* The `data.u32` of an event from the socket or the timer. A watcher's own source has 0. */
#define WATCH_SHARED 1
#define WATCH_SOURCES 3

struct watcher {
    int fd; /* -1 until it has joined */
    uint32_t socket_events;
    int source; /* a further descriptor to watch */
    uint32_t source_events;
    bool owns_source;
    struct list in_watch;
    struct list in_connection;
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
void watch_leave(struct watch *watch, struct watcher *watcher);
/* Closes its descriptor, if it has joined, and a source that it owns. */
void watcher_close(const struct watcher *watcher);
/* Call with -1 before the socket is replaced. */
void watch_socket(struct watch *watch, int socket);
/* Starts or stops the timer. */
void watch_set_polling(struct watch *watch, bool is_polling);
/* Clears the timer's readiness, and tries again to give the socket to watchers that lack it. */
void watch_drain_timer(struct watch *watch);
