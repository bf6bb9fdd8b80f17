/* Runs the daemon of `poolctl run` or `local`, on a socket in a temporary folder.
 *
 * It has a session of its own, out of reach of the terminal's signals, and the kernel kills it when
 * poolctl ends. The end of its log is saved, to be shown if it fails. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#define PRIVATE_DAEMON_LOG_BYTES 16384

struct private_daemon {
    char folder[sizeof((struct sockaddr_un){0}.sun_path) - sizeof "/poold.sock" + 1];
    char socket[sizeof((struct sockaddr_un){0}.sun_path)];
    pid_t pid;  /* This is 0 before it starts and after it is reaped. */
    int log_fd; /* This is -1 once the log has ended. */
    char log[PRIVATE_DAEMON_LOG_BYTES + 1];
    size_t log_length;
};

/* Prints an error and returns false on failure. `config` may be NULL. */
bool private_daemon_start(struct private_daemon *daemon, const char *config);
bool private_daemon_answers(const struct private_daemon *daemon);
/* Removes the folder of a daemon that answers, and changes `socket` to a path in /proc that leads
 * to it for as long as poolctl lives. Prints an error and returns false on failure. */
bool private_daemon_hide(struct private_daemon *daemon);
/* Reads what it has logged, without waiting. */
void private_daemon_read_log(struct private_daemon *daemon);
/* Says how it ended, and prints its log. */
void private_daemon_explain(struct private_daemon *daemon, int wait_status);
/* Kills it if it still runs, and removes the folder. Call this even after a failed start. */
void private_daemon_remove(struct private_daemon *daemon);
