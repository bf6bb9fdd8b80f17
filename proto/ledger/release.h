/* Releases slots, and reports each release that classify.h refuses.
 *
 *   HELD -> FREE                                       when there is nothing else to do
 *   HELD -> BUSY -> [DELAYED -> BUSY ->] [QUARANTINED -> BUSY ->] FREE
 *   HELD -> REVOKED -> BUSY -> ...                     taken back, and then noticed by its holder
 *
 * BUSY ends the handle and gives one thread the slot while it checks, poisons or sets a deadline,
 * so a second release can never touch the next holder's bytes. A BUSY slot names its owner, and is
 * reclaimed like a held one if that owner dies. */
#pragma once

#include "proto/ledger/context.h"

#define NO_DELAY (-1)

/* Does the whole of a plain release. The evidence goes first, as the swap gives the record up. */
static inline bool record_free(struct record *record, uint64_t word, uint64_t free, uint16_t site)
{
    store_relaxed(&record->released, evidence_of_owner(word, site));
    return atomic_compare_exchange_strong(&record->word, &word, free);
}

/* Call this when record_free() lost its swap: its evidence may be mistaken for the winner's. */
void slot_retract_evidence(const struct ledger *ledger, uint64_t handle, actor_id who);
/* Lets searches, waiters and the context's next acquire find a slot that has just become free. */
void slot_announce(const struct ledger_context *context, uint32_t index);

/* Releases a handle, or reports the misuse and returns its error. May return ASK_DAEMON. */
int slot_release(const struct ledger_context *context, uint64_t handle, int delay_ms);
/* Checks a handle before a release or a hand-off, and reports a misuse. May return ASK_DAEMON. */
int slot_verify_giving(const struct ledger_context *context, uint64_t handle, uint64_t *word);
/* Reports that an overdue slot has been released or handed off. `word` is its last as held. */
void slot_report_return(const struct ledger_context *context, uint32_t index, uint64_t word);

/* Clients call the functions below only for references and for slots in transit. Those that return
 * a bool return false if the slot's word is no longer `word`. */

/* Takes a slot from its owner, and records the context's site as the reason. */
bool slot_take_back(const struct ledger_context *context, uint32_t index, uint64_t word,
                    int delay_ms);
/* Does the last step of a release: moves a BUSY slot to DELAYED, QUARANTINED or FREE. */
void slot_finish_release(const struct ledger_context *context, uint32_t index, uint64_t busy,
                         int delay_ms);
/* Ends the handle, but leaves the slot with its owner until that has noticed. */
bool slot_revoke(const struct ledger_context *context, uint32_t index, uint64_t word);
/* Moves a DELAYED or QUARANTINED slot to its next state. */
bool slot_end_delay(const struct ledger_context *context, uint32_t index, uint64_t word);
/* Moves a FREE slot to ABSENT. */
bool slot_deactivate(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Moves an ABSENT slot to FREE. Its memory must be committed. */
void slot_activate(const struct ledger *ledger, uint32_t index, uint64_t token);
/* Moves a BUSY reference to FREE, and frees its parent too if this was the last reference. */
void reference_drop(const struct ledger_context *context, uint32_t index, uint64_t busy);
/* Frees a parent that the daemon found without references, if its count is still `readers`. */
void share_collect(const struct ledger_context *context, uint32_t index, uint64_t word,
                   uint64_t readers);
