/* The general path of an acquire: check the request, take the slots, and run the pools' hooks. */
#pragma once

#include "client/src/slots/acquire_request.h"

int acquire(struct acquire_request *request, poold_slot *out, struct caller caller);
/* Runs the create and acquire hooks on slots that have been taken, and replaces those that a hook
 * rejects. On failure the caller holds none. */
int acquire_run_hooks(const struct acquire_request *request, poold_slot *out);
