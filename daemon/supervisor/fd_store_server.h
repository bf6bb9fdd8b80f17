/* Implements the supervisor's side of sd_notify(), with its fd store. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct daemon_health {
    bool is_ready;
    bool is_alive; /* the watchdog has been answered */
};

/* Opens the socket for notifications, and names it in the environment. Returns it, or -1. */
int fd_store_server_open(void);
/* Reads the pending notifications, and acts on those that `daemon` has sent. */
void fd_store_server_read(pid_t daemon, struct daemon_health *health);
/* Lays the descriptors out as sd_listen_fds() expects. Call it in the child, just before exec. */
bool fd_store_server_pass_on(void);
/* Removes the daemon's listening socket from the file system. */
void fd_store_server_remove_listener(void);
