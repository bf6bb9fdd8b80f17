/* That a client has a pool open, and its lease on that pool's memory. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/model/pool.h"
#include "proto/ledger/quota.h"
#include "proto/wire/socket.h"

struct member {
    struct list in_client;
    struct list in_pool;
    struct client *client;
    struct pool *pool;
    void *record; /* in the store */
    bool direct;  /* it was given the ledger */
    bool read_only;
    bool is_closing; /* so nothing may be handed to it */
    bool pinned;
    bool lease_is_free;
    unsigned waits;     /* its requests that are waiting for this pool */
    struct quota quota; /* unless direct: then the library counts */
};

/* NULL if the client does not have the pool open. */
struct member *member_find(struct client *client, const struct pool *pool);
/* NULL if memory ran out. */
struct member *member_new(struct client *client, struct pool *pool, bool read_only);
/* Makes the client a member, if it is not one, and adds leased descriptors to `fds`. */
int member_join(struct client *client, struct pool *pool, bool direct, bool read_only,
                struct descriptors *fds, struct failure *failure);
void member_leave(struct member *member);
void member_pin(struct member *member, bool pinned);
/* True once nothing maps the pool through this member's descriptors. */
bool member_lease_is_free(struct member *member);
/* `failure` may be NULL, as for store_save(). */
int member_save(struct member *member, struct failure *failure);
