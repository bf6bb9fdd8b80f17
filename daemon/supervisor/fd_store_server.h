/* The supervisor's side of sd_notify(): the descriptors that it keeps, and what else it is told. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct news {
    bool is_ready;
    bool is_alive; /* the watchdog has been answered */
};

/* Opens the socket for notifications, and names it in the environment. Returns it, or -1. */
int shelf_open(void);
/* Reads what has come, and heeds what `daemon` has sent. */
void shelf_read(pid_t daemon, struct news *news);
/* In a child that is about to exec: lays the descriptors out as sd_listen_fds() expects. */
bool shelf_pass_on(void);
/* Removes the daemon's listening socket from the file system. */
void shelf_remove_listener(void);
