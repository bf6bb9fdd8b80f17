/* The general path of a release: run the release hooks, and then free the slot in its pool's ledger
 * or through the daemon. proto/ledger/release.c checks the handle in either case. */
#pragma once

#include "client/src/model/call_site.h"
#include "client/src/model/pool.h"

struct release_options {
    uint16_t site;
    int delay_ms;
    bool runs_hooks;
    bool destroyed; /* the slots' destroy hook has run */
    bool leaked;    /* the daemon is to record a leak */
};

/* Checks the client, and releases a slot for the program. */
int release(poold_client *client, poold_handle handle, int delay_ms, struct caller caller);
int release_with(poold_client *client, poold_handle handle, struct release_options options);
/* Runs no release hook, since the program has not seen the slot, or has lost it. */
int release_unhooked(poold_client *client, poold_handle handle, uint16_t site);
/* Releases up to LIMIT_RELEASE_BATCH slots, of any pools, in one request. */
int release_through_daemon(poold_client *client, const poold_slot *slots, size_t count,
                           struct release_options options);
/* Returns `error`, which the program is about to see. Once it has seen E_REVOKED it no longer
 * touches the slot, so this releases the slot in that case. */
int release_if_revoked(poold_client *client, poold_handle handle, int error);

/* Stops holding a slot before the daemon is asked to take it. Returns how it was held, or 0. */
unsigned release_prepare(poold_pool *pool, poold_handle handle, bool runs_hooks);
/* Runs the release hooks of slots that are still held, last first. */
void release_run_hooks(poold_client *client, const poold_slot *slots, size_t count);
