/* The general path of a send: in a direct pool's ledger or through the daemon, and with waiting. */
#pragma once

#include "client/src/channel/endpoint.h"

struct send_batch {
    const poold_slot *slots;
    size_t count;
    size_t sent;
    size_t *progress; /* the caller's copy of `sent`, which is right if the thread is cancelled */
    bool reuses_tag;  /* each slot is sent with the tag that it arrived with */
    struct envelope *envelope; /* or NULL */
    /* If the thread is cancelled while it waits, this is called with `context`. It may be NULL. */
    void (*abandon)(void *context);
    void *context;
};

/* The caller has checked the channel. */
int send_all(poold_channel *channel, struct send_batch *batch, int timeout_ms,
             struct caller caller);
