/* An attachment says that a client has a pool open, and tracks its lease on the pool's memory. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"
#include "proto/ledger/quota.h"
#include "proto/wire/socket.h"

struct attachment {
    struct list in_client;
    struct list in_pool;
    struct client *client;
    struct pool *pool;
    void *block; /* in the store */
    bool direct; /* it was given the ledger */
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
struct attachment *attachment_new(struct client *client, struct pool *pool, bool read_only);
/* Attaches the client to the pool, unless it is attached, and adds leased descriptors to `fds`. */
int attachment_open(struct client *client, struct pool *pool, bool direct, bool read_only,
                    struct descriptors *fds, struct failure *failure);
void attachment_close(struct attachment *attachment);
void attachment_pin(struct attachment *attachment, bool pinned);
/* Returns true once nothing maps the pool through this attachment's descriptors. */
bool attachment_lease_is_free(struct attachment *attachment);
