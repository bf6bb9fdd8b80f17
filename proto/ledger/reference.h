/* References are the records through which a shared slot is read.
 *
 * A reference is an ordinary record that names its parent, so each reader has a handle of its own,
 * and is offered, sent, audited and reclaimed like a slot. The parent's cold record counts them:
 *
 *   generation:20 | changes:27 | count:17
 *
 * The count goes up before a reference names the parent, and down after it has ceased to. So a
 * crash leaves it too high, never too low, and whoever brings it to 0 frees the parent. The daemon
 * frees a parent that it finds without references while this word stands still. Whoever adds
 * references moves `changes` once they name the parent. */
#pragma once

#include "proto/ledger/ledger.h"

/* Returns the `readers` word of a slot that has no references, in the generation of `word`. */
uint64_t readers_none(uint64_t word);
/* Returns the new count, or -1 if the parent is no longer in this generation. */
int64_t readers_add(const struct ledger *ledger, uint32_t index, uint64_t word, int64_t change);
uint32_t readers_count(uint64_t readers);
/* Returns how many records stand for the same bytes as this one, which is at least 1. */
uint32_t record_readers(const struct ledger *ledger, uint32_t index);
/* Returns the slot whose bytes a record stands for: itself, a reference's parent, or NO_SLOT. */
uint32_t ledger_bytes_index(const struct ledger *ledger, uint32_t index);
/* Returns true if the slot was shared in this word's generation, even if it is free by now. */
bool slot_was_shared(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Returns the release that ended the sharing of a strict pool's slot in this word's generation, or
 * ACTOR_NONE if it was not shared. */
actor_id slot_last_reader(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Returns the present handle of a slot. For a shared slot, it returns a reference that `owner`
 * holds, or else a dead one that `owner` held last, if any is still recorded. */
uint64_t ledger_handle_at(const struct ledger *ledger, uint32_t index, uint16_t owner);
