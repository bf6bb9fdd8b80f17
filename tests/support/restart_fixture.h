/* What the suites on restarts share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/await.h"
#include "tests/support/crash_injector.h"
#include "tests/support/report.h"

#define RESTART_SLOTS 4

/* The pool "frames", with RESTART_SLOTS slots of 256 bytes, and then the rest of a config. */
char *restart_config(const char *mode, const char *rest);

/* A supervised daemon with that pool alone. */
struct daemon *restart_start(const char *mode);
/* Stops it, once it has this many slots in use, and no misuse on record. */
void restart_finish(struct daemon *daemon, int in_use);
/* Has it die just before its next reply, and stay away until it is told to come back. */
struct crash_injector *crash_before_reply(struct daemon *daemon);
void recover_from_crash(struct daemon *daemon, struct crash_injector *injector);

/* Is disconnected when the test ends, unless `client` is NULL by then. */
struct holder {
    poold_client *client;
    poold_pool *frames;
    poold_slot slots[RESTART_SLOTS];
};

/* It opens "frames", and acquires slots that it writes its name into. */
struct holder *holder_connect(const struct daemon *daemon, const char *name, size_t count);
void holder_disconnect(struct holder *holder);
poold_channel *holder_channel(const struct holder *holder, const char *name, int role);

/* A call that blocks in a thread of its own, with a slot for its result. */
struct blocked {
    int (*call)(void *object, poold_slot *slot);
    void *object;
    poold_slot slot;
    pthread_t thread;
    _Atomic pid_t thread_id;
    _Atomic bool has_returned;
    int error;
};

/* Each returns once the thread sleeps. */
struct blocked *blocked_acquire(poold_pool *pool);
struct blocked *blocked_receive(poold_channel *channel);
/* Waits for its result. */
int blocked_finish(struct blocked *blocked);

/* Starts a supervised daemon from a copy of the binary, in its folder. */
struct daemon *daemon_start_installed(const char *config);
/* Each puts a new file in that copy's place. `version` is as long as the build's, which it
 * replaces. */
void daemon_install_script(const struct daemon *daemon, const char *script);
void daemon_install(const struct daemon *daemon, const char *version);
