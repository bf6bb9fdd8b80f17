/* The keeper: whoever holds the daemon's descriptors while it is away. That is systemd's fd store,
 * or `poold --supervise`, which speaks the same protocol. Without one, these do nothing.
 *
 * A descriptor is kept before a record names it, and dropped after the record has gone. So a
 * successor finds every one that it needs, and drops those that nothing names. */
#pragma once

#include <stdbool.h>

#include "proto/ledger/ledger.h"
#include "proto/wire/errors.h"

#define FD_STORE_LISTENER "listener"
/* The most that it can be given. systemd/ has this number too. */
#define FD_STORE_MAX 32768

/* Descriptors are known by number. These are part of the stored format. */
enum {
    STORED_FD_STATE = 0,
    STORED_FD_POOLS = 2, /* + 2 * id: the slots, and then the ledger */
    STORED_FD_CHANNELS =
        STORED_FD_POOLS + 2 * POOL_IDS, /* + 2 * id: the memory, and then the bell */
    STORED_FD_TEMPLATES =
        STORED_FD_CHANNELS + 2 * 2048, /* + 2 * id, or the next: a replacement's */
    STORED_FD_JOURNALS = STORED_FD_TEMPLATES + 2 * 1024, /* + owner */
    STORED_FD_NUMBERS = STORED_FD_JOURNALS + 65536,
};

/* Collects what the process was started with. Call before anything is opened. */
int fd_store_start(struct failure *failure);
bool fd_store_is_present(void);
/* For a keeper that turns out not to be there. */
void fd_store_disable(void);

int fd_store_add(unsigned number, int fd, struct failure *failure);
void fd_store_add_listener(int fd);
void fd_store_remove(unsigned number);
/* Returns once the keeper has what it was sent. */
void fd_store_wait(void);

/* An inherited descriptor, which is then the caller's; or -1. */
int fd_store_take(unsigned number);
/* *is_ours says that a daemon bound it, and not a socket unit. */
int fd_store_take_listener(bool *is_ours);
/* Did it have anything of an earlier daemon's state? */
bool fd_store_had_state(void);
void fd_store_remove_untaken(void);

/* Says that the daemon serves, and starts answering the watchdog. */
void fd_store_notify_ready(const char *status);
/* A line of sd_notify(). */
void fd_store_notify(const char *state);
