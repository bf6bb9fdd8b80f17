/* The general path of a receive: from a direct pool's ledger or through the daemon. */
#pragma once

#include "client/src/channel/endpoint.h"

struct receive_batch {
    poold_slot *slots;
    size_t capacity;
    size_t count;
    poold_message *message; /* if set, `slots` is its one slot, and the rest is filled in too */
};

/* Takes what is there, without waiting. Returns 0 if that is anything, or RECEIVE_EMPTY. */
enum {
    RECEIVE_EMPTY = ASK_DAEMON + 1
};
int receive_available(poold_channel *channel, struct receive_batch *batch, struct caller caller);
/* Waits for at least one slot. The caller has checked the channel. */
int receive(poold_channel *channel, struct receive_batch *batch, int timeout_ms,
            struct caller caller);
