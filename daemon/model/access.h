/* Decides who may do what. A client's identity is what the kernel reported when the client
 * connected.
 *
 * Root, the daemon's user and the admin group may do anything. Anyone else may use a pool or a
 * channel that lists them, or that they created. A right is checked when the thing is opened:
 * memory that has been handed out cannot be taken back. */
#pragma once

#include "daemon/model/channel.h"
#include "daemon/model/client.h"

enum right {
    RIGHT_NONE,
    RIGHT_READ,
    RIGHT_WRITE,
};

enum right access_to_pool(const struct client *client, const struct pool *pool);
enum right access_to_channel(const struct client *client, const struct channel *channel);
/* Returns true if reports may show the pool to the client. */
bool access_sees_pool(struct client *client, const struct pool *pool);

/* These fail with a message that names the rule. */
int access_check_pool(const struct client *client, const struct pool *pool, enum right right,
                      struct failure *failure);
int access_check_channel(const struct client *client, const struct channel *channel,
                         enum right right, struct failure *failure);
/* The first checks that the client may create pools at all, and the second checks one new pool. */
int access_check_creating(const struct client *client, struct failure *failure);
int access_check_new_pool(const struct client *client, const struct pool_settings *settings,
                          struct failure *failure);
/* Checks the limit of a channel's creator, if that is a user who has it open. */
int access_check_new_empty_pool(const struct channel *channel, struct failure *failure);
int access_check_new_channel(const struct client *client, uint64_t bytes, struct failure *failure);
