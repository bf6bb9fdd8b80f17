/* The daemon behind `poolctl run`, on a socket in a temporary folder.
 *
 * It has a session of its own, out of reach of the terminal's signals, and the kernel kills it when
 * poolctl ends. The end of its log is kept, to be shown if it fails. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#define PRIVATE_DAEMON_LOG_BYTES 16384

struct private_daemon {
    char folder[sizeof((struct sockaddr_un){0}.sun_path) - sizeof "/poold.sock" + 1];
    char socket[sizeof((struct sockaddr_un){0}.sun_path)];
    pid_t pid;  /* 0 unless it runs, or has yet to be reaped */
    int log_fd; /* -1 once the log has ended */
    char log[PRIVATE_DAEMON_LOG_BYTES + 1];
    size_t log_length;
};

/* Complains and returns false on failure. `config` may be NULL. */
bool private_daemon_start(struct private_daemon *daemon, const char *config);
bool private_daemon_answers(const struct private_daemon *daemon);
/* Takes in what it has logged, without waiting. */
void private_daemon_read_log(struct private_daemon *daemon);
/* Says how it ended, and prints its log. */
void private_daemon_explain(struct private_daemon *daemon, int wait_status);
/* Kills it if it still runs, and removes the folder. Follows any start, even a failed one. */
void private_daemon_remove(struct private_daemon *daemon);
