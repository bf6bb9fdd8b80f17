/* Takes the slots that an acquire asks for, without running hooks: from the ledger where it can,
 * waiting there if need be, and otherwise through the daemon. */
#pragma once

#include "client/src/slots/acquire_request.h"

int request_take(struct acquire_request *request, poold_slot *out);
/* Takes them only if they are idle in a direct pool. The request must have been admitted. */
bool request_take_idle(const struct acquire_request *request, poold_slot *out);
