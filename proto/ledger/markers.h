/* Markers say, in layers, which ranges of the used part of a pool may have free slots.
 *
 * A marker is CLEAR, SET, or a thread's token. Searchers take a token as set; releasers take it as
 * clear. Two invariants hold whichever thread is stopped, and wherever:
 *
 * - Once a release has returned, its slot's marker and all above it stay not CLEAR while the slot
 *   is free. To clear, a thread stores its token, looks again, and swaps the token for CLEAR; a
 *   release in between has either been seen or has replaced the token.
 * - Above a SET marker none is CLEAR, so a release reads one marker. To set, a thread stores its
 *   token, sets the layer above, and swaps the token for SET.
 *
 * A process killed between freeing a slot and marking it hides that slot. The daemon marks all free
 * slots again when it reclaims that client. */
#pragma once

#include "proto/ledger/ledger.h"

enum {
    MARKER_CLEAR,
    MARKER_SET,
};

/* No two threads that use a pool at once may have the same token. */
static inline uint64_t marker_token(uint16_t owner, uint32_t thread)
{
    return (uint64_t)owner << 32 | thread;
}

static inline bool markers_cover(const struct ledger *ledger, uint64_t index)
{
    return atomic_load(&ledger->markers[0][index >> MARKER_SHIFT]) == MARKER_SET;
}

/* Marks a slot. Call it after the slot has become free. */
void markers_set(const struct ledger *ledger, uint32_t index, uint64_t token);
/* Marks a free slot that may have been missed. It checks every layer, and not only the lowest. */
void markers_repair(const struct ledger *ledger, uint32_t index, uint64_t token);
/* Returns true if a search can find this slot. */
bool markers_reach(const struct ledger *ledger, uint32_t index);
/* In a large pool that is nearly full, a search mostly waits for records. This fetches those that
 * it will soon need if it goes on from `index`. */
void markers_prefetch(const struct ledger *ledger, uint32_t index);
/* Returns the first free used slot from `from` on, or NO_SLOT. Clears markers on the way. */
uint32_t markers_find(const struct ledger *ledger, uint32_t from, uint64_t token);
