/* Mends what a killed process, or a pool that was destroyed by force, can leave in a ledger. */
#pragma once

#include "daemon/model/pool.h"

/* These mend a free slot that is unmarked, a deadline that is unannounced and a count that is too
 * high. Call the first for each used record, and then the second. */
void pool_repair_slot(struct pool *pool, uint32_t index, uint64_t word);
void pool_finish_repair(struct pool *pool, bool has_shared);

/* Call this for a slot that can no longer arrive. If it is a queued reply, its call fails. */
void reply_give_up(struct pool *pool, uint32_t index);
/* Frees a parent in transit if a part's pool was destroyed by force, since an assembly arrives
 * whole or not at all. Returns true if it did. Call it before a slot arrives. */
bool assembly_drop_if_incomplete(struct pool *pool, uint32_t index);
/* Calls assembly_drop_if_incomplete() for the sweep, and frees a part in transit whose parent has
 * gone without it, as when another of the assembly's pools was spoiled or destroyed by force. */
void assembly_collect(struct pool *pool, uint32_t index, uint64_t word);

/* Collects the shared slots that have no references left, which a client's death can cause. It
 * starts zeroed, and follows a scan, which visits a pool's slots before its references.
 * proto/ledger/reference.h says why its conclusions hold while clients go on. */
struct share_collector {
    struct candidate *candidates; /* by rising index */
    size_t count;
    size_t capacity;
};

void share_collector_see(struct share_collector *collector, struct pool *pool, uint32_t index,
                         uint64_t word);
/* Frees those slots, and the collector's own memory. */
void share_collector_finish(struct share_collector *collector, struct pool *pool);
