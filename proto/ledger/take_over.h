/* The last reader of a shared slot takes the slot over:  SHARED -> HELD.
 *
 * It first swaps the count of readers to 0, after which nobody can add a reference. Then it
 * takes the slot as any arrival does, and last it releases its reference. If it is killed after the
 * first step, the daemon finds a shared slot without references, and frees it. */
#pragma once

#include "proto/ledger/handoff.h"

/* Does the first step for a reference that the context's owner holds, and gives its slot's index.
 * Doing it again is harmless. Fails like slot_verify_giving(), and with E_BUSY if there are other
 * readers. */
int take_over_begin(const struct ledger_context *context, uint64_t reference, uint32_t *index);
/* Does the second step. `message` has the length and the tag, and gets the new handle. Fails with
 * E_REVOKED if the operator has taken the slot. */
int take_over_finish(const struct ledger_context *context, uint32_t index,
                     struct slot_message *message);
