/* Acquires that the daemon makes: on brokered pools, and on direct ones that must grow first or
 * whose slots are to form an assembly. */
#pragma once

#include "client/src/slots/acquire_request.h"

/* With `growth_only` it waits for no release, and a failure is no event; and on a direct pool it
 * gives E_PENDING once an absent daemon is no longer worth waiting for. */
int brokered_acquire(const struct acquire_request *request, poold_slot *out, bool growth_only);

/* Its steps, for those who wait elsewhere. */
void brokered_begin(const struct acquire_request *request, struct exchange *exchange,
                    bool growth_only);
int brokered_adopt(const struct acquire_request *request, struct exchange *exchange,
                   poold_slot *out);
/* Has the daemon undo an acquire whose reply will not be used. */
void brokered_cancel(const struct acquire_request *request, struct exchange *exchange, bool waits);

/* Call before looking in a ledger for what this client holds, which until then may include slots of
 * an acquire that it has cancelled. */
void brokered_await_cancels(poold_client *client);
