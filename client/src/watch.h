/* Descriptors for a program's event loop that stay the same while the link's socket is replaced.
 * While the daemon is absent they are readable now and then, so that the program calls in and the
 * link is tried again. All of this is called under the link's lock. */
#pragma once

#include <stdbool.h>

enum watch_kind {
    WATCH_HANGUP,
    WATCH_INPUT,
    WATCH_KINDS
};

struct watch {
    int fds[WATCH_KINDS]; /* each is -1 until it is asked for */
    int timer;
    int socket; /* -1 while there is none to watch */
    bool is_ticking;
};

void watch_init(struct watch *watch, int socket);
void watch_destroy(struct watch *watch);
/* -1, with errno, on failure. */
int watch_fd(struct watch *watch, enum watch_kind kind);
/* Call with -1 before the socket is replaced. */
void watch_socket(struct watch *watch, int socket);
void watch_tick(struct watch *watch, bool is_ticking);
/* Until the next tick. */
void watch_silence(struct watch *watch);
