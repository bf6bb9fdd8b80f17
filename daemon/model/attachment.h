/* An attachment says that a client has a pool open, and tracks its lease on the pool's memory. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"
#include "proto/ledger/quota.h"
#include "proto/wire/socket.h"

/* Says why a client has a pool open, from the strongest reason down. The store holds the numbers.
 */
enum pool_use {
    USE_BY_PROGRAM,
    USE_FOR_ACQUIRING, /* its library acquires from it, and closes it once it is removed */
    USE_FOR_RECEIVING, /* the same for slots that arrive; an ephemeral pool does not stay for it */
};

struct attachment {
    struct list in_client;
    struct list in_pool;
    struct client *client;
    struct pool *pool;
    void *block; /* in the store */
    enum pool_use use;
    bool may_touch_lost_slot; /* one was reissued while it held it, so the pool must stay mapped */
    bool direct;              /* it was given the ledger */
    bool cannot_evict;        /* it is direct, and would take slots in thread caches for lost */
    bool read_only;
    bool is_closing; /* no slot may be handed off to it */
    bool pinned;
    bool lease_is_free;
    unsigned waits;     /* its requests that are waiting for this pool */
    struct quota quota; /* unused if direct, since the library counts then */
};

/* Returns NULL if the client does not have the pool open. */
struct attachment *attachment_find(struct client *client, const struct pool *pool);
/* Returns NULL if memory ran out. */
struct attachment *attachment_new(struct client *client, struct pool *pool, bool read_only,
                                  enum pool_use use);
/* Attaches the client to the pool, unless it is attached, and adds its descriptors to `fds`. Of
 * two uses, the stronger counts. */
int attachment_open(struct client *client, struct pool *pool, bool direct, bool read_only,
                    enum pool_use use, struct descriptors *fds, struct failure *failure);
/* Adds another leased descriptor of the slots, which allows no more than the attachment does. */
int attachment_add_lease(const struct attachment *attachment, bool read_only,
                         struct descriptors *fds, struct failure *failure);
/* Keeps the pool without thread caches while this direct client has it open. */
void attachment_forbid_caches(struct attachment *attachment);
/* Serves the client as a brokered one from now on. */
void attachment_drop_ledger(struct attachment *attachment);
void attachment_close(struct attachment *attachment);
void attachment_set_use(struct attachment *attachment, enum pool_use use);
/* Call when a slot of the pool is freed under its holder, which may be NULL. */
void attachments_note_lost_slot(struct client *holder, const struct pool *pool, bool has_parts);
/* Tells the client's library which of the pools that it retains have been removed. */
void attachments_list_removed(struct client *client);
void attachment_pin(struct attachment *attachment, bool pinned);
/* Returns true once nothing maps the pool through this attachment's descriptors. */
bool attachment_lease_is_free(struct attachment *attachment);
