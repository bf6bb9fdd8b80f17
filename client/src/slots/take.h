/* The general way to slots: from the ledger where that can be done, else from the daemon; and then
 * past the pools' hooks. */
#pragma once

#include "client/src/slots/acquire_request.h"

/* Gets the slots, without running hooks. */
int wish_obtain(struct wish *wish, poold_slot *out);
/* The same, if a direct pool has them idle, for a wish that has been admitted. */
bool wish_take_idle(const struct wish *wish, poold_slot *out);
