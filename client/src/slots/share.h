/* Gets a second reference to a held slot, and turns the last reference back into the slot. */
#pragma once

#include "client/src/model/call_site.h"

/* Shares the slot, whose handle becomes this client's own reference, and gives it one more. */
int slot_copy_reference(poold_client *client, poold_slot *slot, poold_handle *copy,
                        struct caller caller);
int slot_take_over(poold_client *client, poold_slot *slot, struct caller caller);
