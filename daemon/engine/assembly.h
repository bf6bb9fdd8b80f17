/* Assemblies: a parent slot, and parts in any pools that last exactly as long as it does.
 *
 * The parent's annex names the first part, and each part's the next. A part also names its parent
 * in its own pool's ledger, and is touched only if that agrees, so a spoiled ledger cannot reach
 * another pool's slots. */
#pragma once

#include "daemon/model/pool.h"

/* handles[0] is the parent. All are held by one client, who has not been told of them yet. */
void assembly_link(const uint64_t *handles, size_t count);
/* The parts of a parent, in order. Returns how many. */
size_t assembly_parts(uint64_t parent, uint64_t parts[LIMIT_PARTS]);
/* Call when a parent has been revoked, and still has its parts. */
void assembly_revoke(uint64_t parent);
/* If the slot is a parent in transit, and a part's pool has been destroyed by force, frees it: an
 * assembly arrives whole or not at all. Call before a slot arrives. */
bool assembly_drop_if_cut(struct pool *pool, uint32_t index);
/* For the sweep: the same, and frees a part in transit whose parent has gone without it, as when a
 * pool of another of the assembly's slots was spoiled, or destroyed by force. */
void assembly_collect(struct pool *pool, uint32_t index, uint64_t word);
/* The party hooks. */
void assembly_move(const struct party *party, uint64_t handle, uint64_t next, uint16_t owner);
void assembly_disband(const struct party *party, uint32_t index, uint64_t handle, int delay_ms);
