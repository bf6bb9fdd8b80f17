/* The general way of giving slots back. */
#pragma once

#include "client/src/model/call_site.h"
#include "client/src/model/pool.h"

struct terms {
    uint16_t site;
    int delay_ms;
    bool runs_hooks;
    bool destroyed;
    bool leaked;
};

int release(poold_client *client, poold_handle handle, int delay_ms, struct origin origin);
/* Without the release hook, for a slot that the program has not seen. */
int release_unhooked(poold_client *client, poold_handle handle, uint16_t site);
/* Releases, in one request, the leading slots that are in no direct pool; sets *done to how many.
 */
int release_brokered_run(poold_client *client, const poold_slot *slots, size_t count,
                         struct origin origin, size_t *done);
/* For slots whose destroy hook has run. */
int release_destroyed(poold_client *client, const poold_slot *slots, size_t count);
/* What this client does with a slot that it holds, before the daemon is asked to take it. Returns
 * how it was held: HELD_*, or 0. */
unsigned take_leave(poold_pool *pool, poold_handle handle, bool runs_hooks);
/* Runs the release hooks of slots that are still held, last first. */
void hooks_release(poold_client *client, const poold_slot *slots, size_t count);
/* Passes on the result of a call that is about to return to the program. */
int handle_conclude(poold_client *client, poold_handle handle, int error);
void take_leave_for_good(poold_pool *pool, poold_handle handle, bool runs_hooks);
int release_through_daemon(poold_client *client, const poold_slot *slots, size_t count,
                           struct terms terms);
int release_on(poold_client *client, poold_handle handle, struct terms terms);
