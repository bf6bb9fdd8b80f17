/* Turns a held slot into a shared one, which is read through references (reference.h). */
#pragma once

#include "proto/ledger/handoff.h"

/* Gives the context's owner `count` new references to what it holds. A slot's own handle ends, but
 * a reference's stays valid. A failure changes nothing. Fails like slot_begin_handoff(), with
 * E_EXHAUSTED if the pool has too few references left, and with E_DENIED for an assembly. */
int slot_share(const struct ledger_context *context, const struct slot_message *message,
               uint64_t *references, size_t count);
/* Gives the daemon a reference of its own to the slot that a queued reference reads, with the same
 * length, tag and provenance. Fails with E_EXHAUSTED, or E_REVOKED if the slot has gone. */
int reference_copy(const struct ledger_context *context, uint32_t index, uint64_t *copy);
/* Calls slot_share() for `count` references besides the caller's own, which *own names from now. */
int slot_share_keeping(const struct ledger_context *context, const struct slot_message *message,
                       uint64_t *own, uint64_t *copies, size_t count);
/* Calls slot_share_keeping(), and offers the copies. */
int slot_share_by_tickets(const struct ledger_context *context, const struct slot_message *message,
                          uint64_t *own, uint64_t *tickets, size_t count);
/* Offers one new reference, as the last step of slot_share_by_tickets(). Returns the ticket. */
uint64_t reference_offer(const struct ledger_context *context, uint64_t reference, uint64_t length);
/* Gives the context's owner a new reference to the slot that was shared under the handle `shared`.
 * Fails with E_STALE unless that is still shared, and with E_EXHAUSTED like slot_share(). */
int slot_join(const struct ledger_context *context, uint64_t shared, struct slot_message *out);
/* Returns true if the slot that was shared under this handle still is. */
bool slot_is_shared_as(const struct ledger *ledger, uint64_t shared);

#define NOT_SHARED_TEXT "no slot is shared under that handle: its last reader may have gone"
