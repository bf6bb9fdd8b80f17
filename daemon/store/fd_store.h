/* Talks to the fd store, which holds the daemon's descriptors while it is away. That is systemd's,
 * or that of `poold --supervise`, which speaks the same protocol. Without one, these do nothing.
 *
 * A descriptor is added before a block of the store names it, and removed after that block has
 * gone. So the next daemon finds every one that it needs, and removes those that nothing names. */
#pragma once

#include "proto/ledger/ledger.h"
#include "proto/wire/errors.h"

#define FD_STORE_LISTENER "listener"
/* The daemon never stores more descriptors than this. The unit in systemd/ has this number too. */
#define FD_STORE_MAX 32768

/* Stored descriptors are known by number. The numbers are part of the stored format. */
enum {
    STORED_FD_STATE = 0,
    STORED_FD_POOLS = 2, /* + 2 * id: the slots, and then the ledger */
    STORED_FD_CHANNELS =
        STORED_FD_POOLS + 2 * POOL_IDS, /* + 2 * id: the memory, then the eventfd */
    STORED_FD_TEMPLATES = STORED_FD_CHANNELS + 2 * 2048, /* + 2 * id, + 1 if uses_second_fd */
    STORED_FD_JOURNALS = STORED_FD_TEMPLATES + 2 * 1024, /* + owner */
    STORED_FD_ENVELOPES = STORED_FD_JOURNALS + 65536,    /* + the pool's id */
    STORED_FD_NUMBERS = STORED_FD_ENVELOPES + POOL_IDS,
    STORED_FD_LISTENER = STORED_FD_NUMBERS, /* it goes by the name FD_STORE_LISTENER */
};

/* Collects the descriptors that the process was started with. Call it before opening any. */
int fd_store_start(struct failure *failure);
bool fd_store_is_present(void);
/* Stops using an fd store that turns out not to work. */
void fd_store_disable(void);

/* Gives E_LATER while the fd store is behind, and E_BUSY once it is stuck. If it is slow, a journal
 * or the listener is sent later instead, and so must stay open until it is removed. */
int fd_store_add(unsigned number, int fd, struct failure *failure);
void fd_store_remove(unsigned number);
/* The same, but it fails as fd_store_add() does if the fd store is yet to be told. */
int fd_store_remove_now(unsigned number, struct failure *failure);
/* Call this before exiting, to send what is still owed. */
void fd_store_finish(void);

/* Returns an inherited descriptor, which the caller then owns, or -1. */
int fd_store_take(unsigned number);
/* Returns the inherited listener, or -1. Sets *is_ours unless a socket unit bound it. */
int fd_store_take_listener(bool *is_ours);
/* Returns true if the process was started with any of an earlier daemon's state. */
bool fd_store_had_state(void);
void fd_store_remove_untaken(void);
