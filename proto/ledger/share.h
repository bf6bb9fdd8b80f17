/* Sharing: turns a held slot into one that is read through references (reference.h). */
#pragma once

#include "proto/ledger/handoff.h"

/* Gives the party `count` new references to what it holds. A slot's own handle ends; a reference's
 * stays. Fails, with nothing changed, as slot_begin_handoff() does; with E_EXHAUSTED if the pool
 * has too few references left; and with E_DENIED for an assembly. */
int slot_share(const struct ledger_context *context, const struct slot_message *message,
               uint64_t *references, size_t count);
/* The same, with the new references on offer. *own is the party's handle from now on. */
int slot_share_by_tickets(const struct ledger_context *context, const struct slot_message *message,
                          uint64_t *own, uint64_t *tickets, size_t count);
/* Its last step, for each of them. Returns the ticket. */
uint64_t reference_offer(const struct ledger_context *context, uint64_t reference, uint64_t length);
