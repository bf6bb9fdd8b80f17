/* Implements `audit = strict`, which puts guard bytes after held slots and poison in free ones. */
#pragma once

#include "proto/ledger/context.h"

void slot_set_guard(const struct ledger *ledger, uint32_t index);
/* Reports an overrun, and rewrites the guard so that it is reported once. `busy` is the word of a
 * slot that the context is giving up. */
void slot_check_guard(const struct ledger_context *context, uint32_t index, uint64_t busy);
void slot_poison(const struct ledger *ledger, uint32_t index);
/* Reports a write after release. Nobody else may be able to take the slot meanwhile. `last` is a
 * word with the generation of its previous holder. */
void slot_check_poison(const struct ledger_context *context, uint32_t index, uint64_t last);
/* Checks a free slot's poison, and rewrites it so that damage is reported once. */
void slot_sweep_poison(const struct ledger_context *context, uint32_t index, uint64_t word);
