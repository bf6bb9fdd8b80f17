/* `audit = strict`: guard bytes after a held slot, and poison in a free one. */
#pragma once

#include "proto/ledger/context.h"

void slot_set_guard(const struct ledger *ledger, uint32_t index);
/* Reports an overrun, and mends the guard so that it is reported once. `busy` is the word of a slot
 * that the party is giving up. */
void slot_check_guard(const struct ledger_context *context, uint32_t index, uint64_t busy);
void slot_poison(const struct ledger *ledger, uint32_t index);
/* Reports a write after release into a slot that the party has to itself. `last` has the
 * generation of the holder before. */
void slot_check_poison(const struct ledger_context *context, uint32_t index, uint64_t last);
/* The same for a free slot, which is poisoned again so that damage is reported once. */
void slot_sweep_poison(const struct ledger_context *context, uint32_t index, uint64_t word);
