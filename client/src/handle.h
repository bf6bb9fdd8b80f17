/* For calls that take a handle, and go to its pool's ledger or else to the daemon. */
#pragma once

#include "client/src/pool.h"

/* NULL unless the handle names a direct pool that the client has open. */
poold_pool *handle_direct_pool(poold_client *client, poold_handle handle);
void handle_begin_exchange(poold_client *client, poold_handle handle, struct exchange *exchange,
                           const char *method);
