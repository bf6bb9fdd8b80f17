/* The general way to slots: from the ledger where that can be done, else from the daemon; and then
 * past the pools' hooks. */
#pragma once

#include "client/src/slots/acquire_request.h"

/* Gets the slots, without running hooks. */
int request_take(struct acquire_request *request, poold_slot *out);
/* The same, if a direct pool has them idle, for a wish that has been admitted. */
bool request_take_idle(const struct acquire_request *request, poold_slot *out);
