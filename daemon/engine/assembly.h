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
/* The party hooks. */
void assembly_move(const struct ledger_context *context, uint64_t handle, uint64_t next,
                   uint16_t owner);
void assembly_release_parts(const struct ledger_context *context, uint32_t index, uint64_t handle,
                            int delay_ms);
/* The handle's pool and index. NULL unless the handle is in a pool's used range. */
struct pool *assembly_locate(uint64_t handle, uint32_t *index);
/* The same as assembly_parts(). Sets *is_cut if the chain leads into a destroyed pool. */
size_t assembly_follow(uint64_t parent, uint64_t parts[LIMIT_PARTS], bool *is_cut);
