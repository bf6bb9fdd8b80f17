/* A broadcast's history is its last ring: a lossy subscriber that never receives. The daemon makes
 * every send to such a channel, so a new subscriber gets each message once, either as a copy from
 * the history or as it is sent. */
#pragma once

#include "daemon/model/endpoint.h"

/* Keeps this many messages from now on. Fails, and changes nothing, if the channel cannot. */
int history_set_length(struct channel *channel, uint32_t length, struct failure *failure);
/* Copies as much of the history as fits into a new subscriber's ring, which is still closed. */
int history_replay(const struct endpoint *endpoint, struct failure *failure);
/* Returns the pool of the message `age` places before the newest, and its reference's handle. It
 * returns NULL if there is no such message. */
struct pool *history_find(struct channel *channel, uint32_t age, uint64_t *handle);
/* Gives the daemon a reference of its own to that message, as if it had received it. */
int history_copy(struct pool *pool, uint64_t handle, uint64_t *copy, struct failure *failure);
