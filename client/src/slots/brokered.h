/* Acquires that the daemon makes: in a brokered pool, in one that must grow, and of an assembly. */
#pragma once

#include "client/src/slots/acquire_request.h"

/* With `growth_only` it waits for no release, and a failure is not audited. In a direct pool it
 * then returns E_PENDING once an absent daemon is no longer worth waiting for. */
int brokered_acquire(struct acquire_request *request, poold_slot *out, bool growth_only);

/* These are its steps, for callers that do the waiting themselves. */
void brokered_begin(const struct acquire_request *request, struct exchange *exchange,
                    bool growth_only);
int brokered_adopt(const struct acquire_request *request, struct exchange *exchange,
                   poold_slot *out);
/* Asks the daemon to undo an acquire whose reply will not be used. */
void brokered_cancel(const struct acquire_request *request, struct exchange *exchange, bool waits);

/* Call before searching a ledger for what this client holds. Until then, the ledger may still show
 * the slots of a cancelled acquire. */
void brokered_await_cancels(poold_client *client);
