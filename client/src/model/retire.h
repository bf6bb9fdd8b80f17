/* Lets go of the pools that the daemon has removed, unless the program has them open.
 *
 * The daemon lists them in the client's journal. The library has no thread of its own, so it looks
 * when it opens a pool or a template, which bounds their number, and when a channel has nothing for
 * it. The pool is closed at once, which frees its id, and unmapped as base/retirement.h says. */
#pragma once

#include "client/src/model/client.h"

/* Needs the catalog lock. The caller may go on using only pools that are pinned, that the program
 * has open, or in which the client holds a slot. It waits for no reply. */
void retire_unused_locked(poold_client *client);
/* Does the same, unless it was done lately or another thread has the lock. */
void retire_unused(poold_client *client);
/* Frees all that is retired, at the disconnect, while the open pools are still there. */
void retired_free_all(poold_client *client);

static inline void retire_unused_if_any(poold_client *client)
{
    if (load_relaxed(&client->retired.has_any) ||
        (client->journal && load_relaxed(&client->journal->removed_pools[0])))
        retire_unused(client);
}
