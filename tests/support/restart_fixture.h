/* The fixture for tests of restarts has a supervised daemon, clients that hold slots, and calls
 * that block. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/await.h"
#include "tests/support/crash_injector.h"
#include "tests/support/report.h"

#define RESTART_SLOTS 4

/* Returns config text for the pool "frames", with RESTART_SLOTS slots of 256 bytes, followed by
 * `rest`. */
char *restart_config(const char *mode, const char *rest);

/* Starts a supervised daemon with only that pool. */
struct daemon *restart_start(const char *mode);
/* Waits until this many slots are in use, requires that no misuse was reported, and stops the
 * daemon. */
void restart_finish(struct daemon *daemon, int in_use);
/* Has the daemon killed just before its next reply. It stays down until recover_from_crash(). */
struct crash_injector *crash_before_reply(struct daemon *daemon);
void recover_from_crash(struct daemon *daemon, struct crash_injector *injector);

/* A holder is disconnected when the test ends, unless `client` is NULL by then. */
struct holder {
    poold_client *client;
    poold_pool *frames;
    poold_slot slots[RESTART_SLOTS];
};

/* Connects a client that opens "frames", acquires `count` slots, and writes its name into them. */
struct holder *holder_connect(const struct daemon *daemon, const char *name, size_t count);
void holder_disconnect(struct holder *holder);
poold_channel *holder_channel(const struct holder *holder, const char *name, int role);

/* Describes a call that blocks in a thread of its own. `slot` receives the call's slot. */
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
/* Waits for the call to return, and returns its error. */
int blocked_finish(struct blocked *blocked);

/* Starts a supervised daemon from a copy of the binary, in its folder. */
struct daemon *daemon_start_installed(const char *config);
/* These put a new file in that copy's place: a script, or the binary with its version string
 * replaced. `version` must be as long as the real one. */
void daemon_install_script(const struct daemon *daemon, const char *script);
void daemon_install(const struct daemon *daemon, const char *version);
