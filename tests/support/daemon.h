/* A real daemon, private to one test: its own folder, config file and socket.
 *
 * End a test with daemon_stop(), which is what notices sanitizer findings in the daemon. One that
 * is still running when the test or the test program ends is killed, and its log is shown. */
#pragma once

#include "client/include/poolclient.h"
#include "tests/support/program.h"

struct daemon {
    const char *folder, *config_path, *socket;
    struct program *program; /* program->child, for child_pause() and child_kill() */
    pid_t pid;
    /* These may be set before a launch. */
    const char *binary; /* NULL: the build's */
    bool is_supervised; /* then `program` is the supervisor, and `pid` the daemon that last answered
                         */
};

/* Starts one on the formatted config text, and returns once it answers. */
__attribute__((format(printf, 1, 2))) struct daemon *daemon_start(const char *format, ...);
/* The same in two steps. With NULL for `config`, the daemon gets no --config. `prepare` may be
 * NULL, or runs in the child before exec. A daemon that has ended may be launched again. */
struct daemon *daemon_new(const char *config);
void daemon_launch(struct daemon *daemon, child_fn *prepare, void *context);
/* Launches without waiting for an answer. */
void daemon_spawn(struct daemon *daemon, child_fn *prepare, void *context);
/* Sends SIGTERM, and requires exit code 0. */
void daemon_stop(struct daemon *daemon);
/* Its stderr so far. */
char *daemon_log(const struct daemon *daemon);

/* As daemon_start(), under `poold --supervise`. The rest of this group is for such a one. */
__attribute__((format(printf, 1, 2))) struct daemon *daemon_start_supervised(const char *format,
                                                                             ...);
/* Sends SIGKILL to the daemon, or SIGUSR2 to its supervisor, and returns once the next answers. */
void daemon_restart(struct daemon *daemon, int signal);
/* Kills it, with the supervisor paused so that it stays away. Connections wait in the queue. */
void daemon_take_down(struct daemon *daemon);
void daemon_bring_back(struct daemon *daemon);
/* The supervisor's present child: 0 if it has none, or -1 on a kernel that does not tell. */
pid_t daemon_find_child(const struct daemon *daemon);
/* Returns once a daemon other than `pid` answers, and updates `pid`. */
void daemon_await_successor(struct daemon *daemon);

/* A library client, which the caller disconnects. */
poold_client *daemon_connect(const struct daemon *daemon, const char *name);
