/* For calls that take a handle, and go to its pool's ledger or else to the daemon. */
#pragma once

#include "client/src/model/pool.h"

/* NULL unless the handle names a direct pool that the client has open. */
poold_pool *handle_direct_pool(poold_client *client, poold_handle handle);
void handle_begin_exchange(poold_client *client, poold_handle handle, struct exchange *exchange,
                           const char *method);
/* The slot, and if `count` is given, as many of its parts as `capacity` allows. Sets *count only
 * for a parent or on a brokered pool. */
int handle_resolve(poold_client *client, poold_handle handle, poold_slot *slot, poold_slot *parts,
                   size_t capacity, size_t *count);
/* Passes on the result of a call that is about to return to the program. */
int handle_conclude(poold_client *client, poold_handle handle, int error);
