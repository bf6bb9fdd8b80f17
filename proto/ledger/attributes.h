/* Keeps track of a slot's attributes: the template that it was made from, and whether it is the
 * parent of an assembly. They are valid only while the word has FLAG_ATTRIBUTES. Each template's
 * usage gauge counts the slots whose attributes name it. */
#pragma once

#include "proto/ledger/context.h"

/* Returns the ATTRIBUTE_* bits, or 0. A template id in them is at most LIMIT_TEMPLATES. */
uint32_t slot_attributes(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Returns true if the slot is a parent and this context has no hook to handle its parts. */
bool slot_needs_daemon(const struct ledger_context *context, uint32_t index, uint64_t word);
/* Replaces the slot's template, and never clears ATTRIBUTE_PARENT. Fails like slot_verify(). */
int slot_set_attributes(const struct ledger_context *context, uint64_t handle, uint32_t attributes);
/* Takes a slot that was given up off its template's gauge, and returns the attributes in `word`. */
uint32_t slot_drop_attributes(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Adds flags to the word of a slot that the context's owner holds. Fails like slot_verify(). */
int slot_flag(const struct ledger_context *context, uint64_t handle, unsigned flags);
