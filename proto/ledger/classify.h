/* What a handle is, given its slot's word: live, released, stale, revoked or forged. */
#pragma once

#include "proto/ledger/context.h"

/* 0 if `owner` holds the handle, as a slot or as a part; otherwise the error for using it.
 * OWNER_DAEMON asks on behalf of whoever holds it. The ledger must have its record. */
int handle_classify(const struct ledger *ledger, uint64_t handle, uint64_t word, uint16_t owner);
/* The generation in which a handle that is not forged was issued. */
uint64_t handle_generation(const struct ledger *ledger, uint64_t handle, uint64_t word);
/* Gathers the evidence about a handle that is not forged. */
void handle_evidence(const struct ledger *ledger, uint64_t handle, uint64_t word,
                     struct finding *finding);
/* Call when the record has been taken from its holder in the word's generation. Only the latest
 * such generation is kept, and no release overwrites it. */
void slot_record_revocation(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Has the handle's generation been revoked, or a later one that would hide that? */
bool handle_may_be_revoked(const struct ledger *ledger, uint64_t handle, uint64_t word);
/* Who holds the slot, and where they acquired it. */
actor_id slot_holder(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Empty unless the holder in that generation was handed the slot, and that is still on record. */
struct provenance slot_provenance(const struct record *record, uint64_t generation);
/* Ticks since the slot was acquired; 0 if that is not recorded. */
uint32_t slot_age(const struct ledger *ledger, uint32_t index, uint64_t word, uint32_t now);
const char *slot_state_name(unsigned state);
/* Checks that the party holds the handle, and gives its word. It changes nothing: a revoked slot
 * goes only with a release, which shows that its holder has noticed. */
int slot_verify(const struct ledger_context *context, uint64_t handle, uint64_t *word);
