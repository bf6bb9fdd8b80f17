/* The keeper: whoever holds the daemon's descriptors while it is away. That is systemd's fd store,
 * or `poold --supervise`, which speaks the same protocol. Without one, these do nothing.
 *
 * A descriptor is kept before a record names it, and dropped after the record has gone. So a
 * successor finds every one that it needs, and drops those that nothing names. */
#pragma once

#include <stdbool.h>

#include "proto/ledger/ledger.h"
#include "proto/wire/errors.h"

#define KEEPER_LISTENER "listener"
/* The most that it can be given. systemd/ has this number too. */
#define KEEPER_FDS 32768

/* Descriptors are known by number. These are part of the stored format. */
enum {
    KEPT_STORE = 0,
    KEPT_POOLS = 2,                            /* + 2 * id: the slots, and then the ledger */
    KEPT_CHANNELS = KEPT_POOLS + 2 * POOL_IDS, /* + 2 * id: the memory, and then the bell */
    KEPT_TEMPLATES = KEPT_CHANNELS + 2 * 2048, /* + 2 * id, or the next: a replacement's */
    KEPT_JOURNALS = KEPT_TEMPLATES + 2 * 1024, /* + owner */
    KEPT_NUMBERS = KEPT_JOURNALS + 65536,
};

/* Collects what the process was started with. Call before anything is opened. */
int keeper_start(struct failure *failure);
bool keeper_is_present(void);
/* For a keeper that turns out not to be there. */
void keeper_dismiss(void);

int keeper_keep(unsigned number, int fd, struct failure *failure);
void keeper_keep_listener(int fd);
void keeper_drop(unsigned number);
/* Returns once the keeper has what it was sent. */
void keeper_wait(void);

/* An inherited descriptor, which is then the caller's; or -1. */
int keeper_take(unsigned number);
/* *is_ours says that a daemon bound it, and not a socket unit. */
int keeper_take_listener(bool *is_ours);
/* Did it have anything of an earlier daemon's state? */
bool keeper_had_state(void);
void keeper_drop_untaken(void);

/* Says that the daemon serves, and starts answering the watchdog. */
void keeper_tell_ready(const char *status);
/* A line of sd_notify(). */
void keeper_tell(const char *state);
