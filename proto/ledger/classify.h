/* Classifies a handle, by its slot's word, as live, released, stale, revoked or forged. This is the
 * check behind every release, and it finds the evidence for the report of a bad one. */
#pragma once

#include "proto/ledger/context.h"

/* Returns 0 if `owner` holds the handle, as a slot or as a part, or else the error for using it.
 * OWNER_DAEMON stands for any holder. The handle's index must be within the ledger. */
int handle_classify(const struct ledger *ledger, uint64_t handle, uint64_t word, uint16_t owner);
/* Checks that the context's owner holds the handle, and sets *word. It changes nothing: only a
 * release frees a revoked slot, because that shows that its holder has noticed. */
int slot_verify(const struct ledger_context *context, uint64_t handle, uint64_t *word);

/* Returns the generation in which the handle was issued. It must not be forged. */
uint64_t handle_generation(const struct ledger *ledger, uint64_t handle, uint64_t word);
/* Copies the evidence about the handle into `finding`. The handle must not be forged. */
void handle_evidence(const struct ledger *ledger, uint64_t handle, uint64_t word,
                     struct finding *finding);
/* Returns true if the handle's generation was revoked, or a later revocation would hide that. */
bool handle_may_be_revoked(const struct ledger *ledger, uint64_t handle, uint64_t word);
/* Records that the slot was taken from its holder in the word's generation. Only the latest
 * revocation is remembered, and no release overwrites it. */
void slot_record_revocation(const struct ledger *ledger, uint32_t index, uint64_t word);

/* Returns who holds the slot, and where they acquired it. */
actor_id slot_holder(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Returns zeroes unless the slot was handed off to that generation and is still recorded so. */
struct provenance slot_provenance(const struct record *record, uint64_t generation);
/* Returns the ticks since the slot was acquired, or 0 if that is not recorded. */
uint32_t slot_age(const struct ledger *ledger, uint32_t index, uint64_t word, uint32_t now);
const char *slot_state_name(unsigned state);
