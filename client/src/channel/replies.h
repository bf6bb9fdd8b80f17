/* A caller's side of its calls; proto/channel/calls.h has the model. All replies come through one
 * ring, so a thread that takes one for another call sets it aside. */
#pragma once

#include "client/src/channel/endpoint.h"

/* Waits for the end of `call`, or of any call if that is 0. With `abandon`, a cancelled thread
 * calls that with `context`. */
struct reply_wait {
    uint64_t call;
    int timeout_ms;
    void (*abandon)(void *context);
    void *context;
};

int reply_await(poold_channel *channel, const struct reply_wait *how, poold_message *reply,
                struct caller caller);
/* Ends a call, and releases its reply if that has been set aside. */
void reply_forgo(poold_channel *channel, uint64_t call);
