/* Finds the slot behind a handle, in its pool's ledger or in a reply from the daemon. */
#pragma once

#include "client/src/model/pool.h"
#include "proto/ledger/handoff.h"

/* A slot has this tag between being taken and the run of its hooks, if the create hook is due. */
enum {
    TAG_NEEDS_CREATE = 1
};

void handle_begin_exchange(poold_client *client, poold_handle handle, struct exchange *exchange,
                           const char *method);
/* Fills in the slot and, if `count` is given, as many of its parts as `capacity` allows. It sets
 * *count only for a parent, or in a brokered pool. */
int handle_resolve(poold_client *client, poold_handle handle, poold_slot *slot, poold_slot *parts,
                   size_t capacity, size_t *count);
/* Reads one element of a reply's "slots". Returns its pool, or NULL if the element is invalid. */
poold_pool *reply_read_slot(poold_client *client, const msgpack_object *element, poold_slot *out);
/* The pool must be direct. */
poold_slot slot_of_message(const poold_pool *pool, struct slot_message message);
/* Fails with E_SYSTEM if a reply's slot is beyond the part of its pool that could be mapped. */
int reply_check_mapped(poold_client *client, msgpack_object_array slots);
