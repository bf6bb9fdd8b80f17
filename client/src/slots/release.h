/* The general way of giving slots back. */
#pragma once

#include "client/src/model/call_site.h"
#include "client/src/model/pool.h"

struct release_options {
    uint16_t site;
    int delay_ms;
    bool runs_hooks;
    bool destroyed;
    bool leaked;
};

int release(poold_client *client, poold_handle handle, int delay_ms, struct caller caller);
/* Without the release hook, for a slot that the program has not seen. */
int release_unhooked(poold_client *client, poold_handle handle, uint16_t site);
/* Releases, in one request, the leading slots that are in no direct pool; sets *done to how many.
 */
int release_brokered_run(poold_client *client, const poold_slot *slots, size_t count,
                         struct caller caller, size_t *done);
/* For slots whose destroy hook has run. */
int release_destroyed(poold_client *client, const poold_slot *slots, size_t count);
/* What this client does with a slot that it holds, before the daemon is asked to take it. Returns
 * how it was held: HELD_*, or 0. */
unsigned release_prepare(poold_pool *pool, poold_handle handle, bool runs_hooks);
/* Runs the release hooks of slots that are still held, last first. */
void release_run_hooks(poold_client *client, const poold_slot *slots, size_t count);
/* Passes on the result of a call that is about to return to the program. */
int release_if_revoked(poold_client *client, poold_handle handle, int error);
void release_prepare_final(poold_pool *pool, poold_handle handle, bool runs_hooks);
int release_through_daemon(poold_client *client, const poold_slot *slots, size_t count,
                           struct release_options options);
int release_with(poold_client *client, poold_handle handle, struct release_options options);
