/* For calls that take a handle, and go to its pool's ledger or else to the daemon. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/handoff.h"

void handle_begin_exchange(poold_client *client, poold_handle handle, struct exchange *exchange,
                           const char *method);
/* The slot, and if `count` is given, as many of its parts as `capacity` allows. Sets *count only
 * for a parent or on a brokered pool. */
int handle_resolve(poold_client *client, poold_handle handle, poold_slot *slot, poold_slot *parts,
                   size_t capacity, size_t *count);

/* While a slot is on its way to the caller, its tag says this. */
enum {
    TAG_NEEDS_CREATE = 1
};

/* Reads one element of a reply's "slots", whose pool is returned; NULL if it makes no sense. */
poold_pool *reply_read_slot(poold_client *client, const msgpack_object *element, poold_slot *out);
/* Of a direct pool. */
poold_slot slot_of_message(const poold_pool *pool, struct slot_message message);
