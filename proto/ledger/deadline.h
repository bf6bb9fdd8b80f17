/* Delayed release, quarantine, offers and lifetimes: a state and a deadline.
 *
 * The annex holds  generation:20 | milliseconds:44.  Whoever sets one then lowers the due time of
 * the slot's chunk and of the pool, and rings the daemon if it has become the earliest. The daemon
 * resets a due time before it scans what that covers, so a deadline is either seen or announced
 * anew. A client killed before announcing is made up for when it is reclaimed.
 *
 * A renewal and an expiry both swap the deadline, so exactly one of them wins. */
#pragma once

#include "proto/ledger/context.h"

/* BUSY -> DELAYED, QUARANTINED or OFFERED. */
void slot_set_aside(const struct ledger_context *context, uint32_t index, uint64_t busy,
                    unsigned state, uint32_t delay_ms);
/* Starts a held slot's lifetime afresh; 0 is the pool's. Fails as slot_verify() does, and with
 * E_INVALID if there is no lifetime to give. */
int slot_set_lifetime(const struct ledger_context *context, uint64_t handle, int ttl_ms);

static inline bool word_has_deadline(uint64_t word)
{
    unsigned state = word_state(word);
    return state == SLOT_DELAYED || state == SLOT_OFFERED || state == SLOT_QUARANTINED ||
           (state == SLOT_HELD && word & FLAG_TIMED);
}

/* For the daemon. 0 if the deadline has passed, and can then no longer be renewed; else when to
 * look again. */
int64_t slot_claim_deadline(const struct ledger *ledger, uint32_t index, uint64_t word,
                            int64_t now);
/* True if `deadline` is now the pool's earliest. */
bool deadline_announce(const struct ledger *ledger, uint32_t index, int64_t deadline);
/* Lowers one due time. True if it was later. */
bool due_lower(_Atomic int64_t *due, int64_t deadline);
