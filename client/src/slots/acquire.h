/* Running a pool's hooks. */
#pragma once

#include "client/src/slots/acquire_request.h"

/* Runs the create and acquire hooks on slots that have been obtained, and replaces those that they
 * reject. On failure the caller holds none. */
int acquire_run_hooks(const struct acquire_request *request, poold_slot *out);
int acquire(struct acquire_request *request, poold_slot *out, struct caller caller);
