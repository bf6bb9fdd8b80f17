/* Sharing: a slot that is read through references.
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

#include "proto/ledger/handoff.h"

/* Gives the party `count` new references to what it holds. A slot's own handle ends; a reference's
 * stays. Fails, with nothing changed, as slot_depart() does; with E_EXHAUSTED if the pool has too
 * few references left; and with E_DENIED for an assembly. */
int slot_share(const struct party *party, const struct parcel *parcel, uint64_t *references,
               size_t count);
/* The same, with the new references on offer. *own is the party's handle from now on. */
int slot_share_by_tickets(const struct party *party, const struct parcel *parcel, uint64_t *own,
                          uint64_t *tickets, size_t count);
/* Its last step, for each of them. Returns the ticket. */
uint64_t reference_offer(const struct party *party, uint64_t reference, uint64_t length);
/* BUSY -> FREE, and the parent too if this was its last. */
void reference_drop(const struct party *party, uint32_t index, uint64_t busy);

/* The slot whose bytes a record stands for: its own, or a reference's parent. NO_SLOT if none. */
uint32_t ledger_bytes_index(const struct ledger *ledger, uint32_t index);
/* Has the slot been shared in this word's generation? It may be free since. */
bool slot_was_shared(const struct ledger *ledger, uint32_t index, uint64_t word);
/* Of a strict pool's slot: the release that ended its sharing in this word's generation, or
 * TRACE_NONE if it was not shared. */
trace slot_last_reader(const struct ledger *ledger, uint32_t index, uint64_t word);
/* The present handle of a slot. If it was shared: a reference that `owner` holds, or else a dead
 * one that it held last, if any is on record. */
uint64_t ledger_handle_at(const struct ledger *ledger, uint32_t index, uint16_t owner);
/* For the daemon: frees a parent without references, unless its count has moved from `readers`. */
void share_collect(const struct party *party, uint32_t index, uint64_t word, uint64_t readers);
