/* Giving slots up.
 *
 *   HELD -> FREE                                       when there is nothing else to do
 *   HELD -> BUSY -> [DELAYED ->] [QUARANTINED ->] FREE
 *   HELD -> REVOKED -> BUSY -> ...                     taken back, and then noticed by its holder
 *
 * BUSY ends the handle and gives one thread the slot while it checks, poisons or sets a deadline,
 * so a second release can never touch the next holder's bytes. A BUSY slot names its owner, and is
 * reclaimed like a held one if that owner dies. */
#pragma once

#include "proto/ledger/context.h"

#define NO_DELAY (-1)

/* The whole of a plain release. The evidence goes first: after the swap the record is not ours. */
static inline bool record_free(struct record *record, uint64_t word, uint64_t free, uint16_t site)
{
    store_relaxed(&record->released, evidence_of_owner(word, site));
    return atomic_compare_exchange_strong(&record->word, &word, free);
}

/* Call when record_free() lost: its evidence may stand for another's release. */
void slot_retract_evidence(const struct ledger *ledger, uint64_t handle, actor_id who);
/* Lets searches, waiters and the party's next acquire find a slot that has just become free. */
void slot_announce(const struct ledger_context *context, uint32_t index);

/* Releases a handle, or reports the misuse and returns its error. May return ASK_DAEMON. */
int slot_release(const struct ledger_context *context, uint64_t handle, int delay_ms);
/* The same before giving a handle up or away: reports a misuse, and may return ASK_DAEMON. */
int slot_verify_giving(const struct ledger_context *context, uint64_t handle, uint64_t *word);
/* Call with the last word of an overdue slot that the party has given up or away. */
void slot_report_return(const struct ledger_context *context, uint32_t index, uint64_t word);

/* The rest are the daemon's, but for taking back what is in transit. Each is false if the word is
 * no longer `word`. */

/* Takes a slot from its owner, with the party's site as the reason. */
bool slot_take_back(const struct ledger_context *context, uint32_t index, uint64_t word,
                    int delay_ms);
/* The last step of giving a slot up: from BUSY on. */
void slot_finish_release(const struct ledger_context *context, uint32_t index, uint64_t busy,
                         int delay_ms);
/* Ends the handle, but leaves the slot with its owner until that has noticed. */
bool slot_revoke(const struct ledger_context *context, uint32_t index, uint64_t word);
/* Moves a DELAYED or QUARANTINED slot on. */
bool slot_end_delay(const struct ledger_context *context, uint32_t index, uint64_t word);
/* FREE -> ABSENT. */
bool slot_deactivate(const struct ledger *ledger, uint32_t index, uint64_t word);
/* ABSENT -> FREE, once its memory is committed. */
void slot_activate(const struct ledger *ledger, uint32_t index, uint64_t token);
/* BUSY -> FREE, and the parent too if this was its last. */
void reference_drop(const struct ledger_context *context, uint32_t index, uint64_t busy);
/* For the daemon: frees a parent without references, unless its count has moved from `readers`. */
void share_collect(const struct ledger_context *context, uint32_t index, uint64_t word,
                   uint64_t readers);
