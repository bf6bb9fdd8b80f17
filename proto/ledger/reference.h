/* References: the records through which a shared slot is read.
 *
 * A reference is an ordinary record that names its parent, so each reader has a handle of its own,
 * and is offered, sent, audited and reclaimed like a slot. The parent's annex counts them:
 *
 *   generation:20 | changes:27 | count:17
 *
 * The count goes up before a reference names the parent, and down after it has ceased to. So a
 * crash leaves it too high, never too low, and whoever brings it to 0 frees the parent. The daemon
 * frees a parent that it finds without references while this word stands still. Only a holder adds
 * references, and it moves `changes` once they name the parent. */
#pragma once

#include "proto/ledger/ledger.h"

/* The `readers` word of a slot that has no references, in the generation of `word`. */
uint64_t readers_none(uint64_t word);
/* Returns the new count, or -1 if the parent is no longer in this generation. */
int64_t readers_add(const struct ledger *ledger, uint32_t index, uint64_t word, int64_t change);
/* The slot whose bytes a record stands for: its own, or a reference's parent. NO_SLOT if none. */
uint32_t ledger_bytes_index(const struct ledger *ledger, uint32_t index);
/* Has the slot been shared in this word's generation? It may be free since. */
bool slot_was_shared(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Of a strict pool's slot: the release that ended its sharing in this word's generation, or
 * ACTOR_NONE if it was not shared. */
actor_id slot_last_reader(const struct ledger *ledger, uint32_t index, uint64_t word);
/* The present handle of a slot. If it was shared: a reference that `owner` holds, or else a dead
 * one that it held last, if any is on record. */
uint64_t ledger_handle_at(const struct ledger *ledger, uint32_t index, uint16_t owner);
