/* These run a real daemon that is private to one test, with its own folder, config file and socket.
 *
 * End a test with daemon_stop(), which is what notices sanitizer findings in the daemon. A daemon
 * that is still running when the test or the test program ends is killed, and its log is shown. */
#pragma once

#include "client/include/poolclient.h"
#include "tests/support/program.h"

struct daemon {
    const char *folder, *config_path, *socket;
    struct program *program; /* program->child, for child_pause() and child_kill() */
    pid_t pid;
    /* These may be set before a launch. */
    const char *binary; /* NULL for the one in the build folder */
    /* If this is set, `program` is the supervisor, and `pid` is the daemon that last answered. */
    bool is_supervised;
};

/* Starts a daemon with the formatted config text, and returns once it answers. */
__attribute__((format(printf, 1, 2))) struct daemon *daemon_start(const char *format, ...);
/* These do the same in two steps. If `config` is NULL, the daemon gets no --config. `prepare` runs
 * in the child before exec, and may be NULL. A daemon that has ended may be launched again. */
struct daemon *daemon_new(const char *config);
void daemon_launch(struct daemon *daemon, child_fn *prepare, void *context);
/* Launches without waiting for an answer. */
void daemon_spawn(struct daemon *daemon, child_fn *prepare, void *context);
/* Sends SIGTERM, and requires exit code 0. */
void daemon_stop(struct daemon *daemon);
/* Returns what the daemon has written to stderr so far. */
char *daemon_log(const struct daemon *daemon);

/* This is daemon_start() under `poold --supervise`. The rest of this group needs such a daemon. */
__attribute__((format(printf, 1, 2))) struct daemon *daemon_start_supervised(const char *format,
                                                                             ...);
/* Sends SIGKILL to the daemon, or SIGUSR2 to its supervisor, and returns once the next answers. */
void daemon_restart(struct daemon *daemon, int signal);
/* Kills the daemon with the supervisor paused, so that it stays down. New connections wait in the
 * socket's backlog. */
void daemon_take_down(struct daemon *daemon);
void daemon_bring_back(struct daemon *daemon);
/* Returns the supervisor's child: 0 if it has none, or -1 if the kernel does not list children. */
pid_t daemon_find_child(const struct daemon *daemon);
/* Returns once a daemon other than `pid` answers, and updates `pid`. */
void daemon_await_successor(struct daemon *daemon);

/* Connects a library client, which the caller disconnects. */
poold_client *daemon_connect(const struct daemon *daemon, const char *name);
