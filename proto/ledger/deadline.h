/* Sets and expires the deadlines of delayed releases, quarantine, offers and lifetimes.
 *
 * A slot's cold record holds  generation:20 | milliseconds:44.  Whoever sets a deadline then
 * announces it: it lowers the due times of the slot's chunk and of the pool, and notifies the
 * daemon if it is now the earliest. The daemon resets a due time before it scans what that covers,
 * so a deadline is either seen or announced anew. If a client is killed before announcing, the
 * daemon announces when it reclaims that client.
 *
 * A renewal and an expiry both swap the deadline, so exactly one of them wins. */
#pragma once

#include "proto/ledger/context.h"
#include "proto/ledger/keeper.h"

#define DUE_NOW 1 /* a time that has passed; 0 would mean that nothing is due */

/* Moves a BUSY slot to DELAYED, QUARANTINED or OFFERED, for `delay_ms`. */
void slot_set_aside(const struct ledger_context *context, uint32_t index, uint64_t busy,
                    unsigned state, uint32_t delay_ms);
/* Moves a BUSY slot to OFFERED, for as long as `keeper` is there. */
void slot_tie(const struct ledger_context *context, uint32_t index, uint64_t busy, uint64_t keeper);
/* Returns the keeper of a slot that is on offer, or NO_KEEPER. */
uint64_t slot_keeper(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Restarts a held slot's lifetime, with the pool's if `ttl_ms` is 0. Fails like slot_verify(), and
 * with E_INVALID if there is no lifetime to give. */
int slot_set_lifetime(const struct ledger_context *context, uint64_t handle, int ttl_ms);

static inline bool word_has_deadline(uint64_t word)
{
    unsigned state = word_state(word);
    return state == SLOT_DELAYED || state == SLOT_OFFERED || state == SLOT_QUARANTINED ||
           (state == SLOT_HELD && word & FLAG_TIMED);
}

/* The daemon calls this to expire a deadline. Returns 0 if it has passed, after which it cannot be
 * renewed, or else the time at which to look again. */
int64_t slot_claim_deadline(const struct ledger *ledger, uint32_t index, uint64_t word,
                            int64_t now);
/* Lowers the chunk's and the pool's due times. Returns true if `deadline` is now the earliest. */
bool deadline_announce(const struct ledger *ledger, uint32_t index, int64_t deadline);
/* Lowers one due time to `deadline`. Returns true if it was later, or unset. */
bool due_lower(_Atomic int64_t *due, int64_t deadline);
