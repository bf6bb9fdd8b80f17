/* A slot's note: the template that it was made from, and whether it is a parent. The note
 * counts only while the word has FLAG_ATTRIBUTES. Templates' gauges follow the notes. */
#pragma once

#include "proto/ledger/context.h"

/* NOTE_* bits; 0 if there is no note. A template id in it is within the tallies. */
uint32_t slot_attributes(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Is it a parent, whose parts this party cannot see to? */
bool slot_needs_daemon(const struct ledger_context *context, uint32_t index, uint64_t word);
/* Replaces the template, and keeps ATTRIBUTE_PARENT. Fails as slot_verify() does. */
int slot_set_attributes(const struct ledger_context *context, uint64_t handle, uint32_t attributes);
/* Call with the last word of a slot that was given up. Returns its note. */
uint32_t slot_drop_attributes(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Adds flags to the word of a slot that the party holds. Fails as slot_verify() does. */
int slot_flag(const struct ledger_context *context, uint64_t handle, unsigned flags);
