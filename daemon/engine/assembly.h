/* An assembly is a parent slot, with parts in any pools that last exactly as long as it does.
 *
 * The parent's cold record names the first part, and each part's the next. A part also names its
 * parent in its own pool's ledger, and is touched only if that agrees, so a spoiled ledger cannot
 * reach another pool's slots. */
#pragma once

#include "daemon/model/pool.h"

/* Returns the handle's pool and sets *index, or returns NULL if that slot never had memory. */
struct pool *assembly_locate(uint64_t handle, uint32_t *index);
/* Lists the parts of a parent in order, and returns their number. */
size_t assembly_parts(uint64_t parent, uint64_t parts[LIMIT_PARTS]);
/* Works like assembly_parts(), and sets *lost_a_part if the chain leads into a destroyed pool. */
size_t assembly_follow(uint64_t parent, uint64_t parts[LIMIT_PARTS], bool *lost_a_part);

/* Links parts to their parent, handles[0]. One client holds all, and has not been told of them. */
void assembly_link(const uint64_t *handles, size_t count);
/* Flags the parts of a parent that has been revoked. */
void assembly_revoke(uint64_t parent);
/* These are the ledger context's `move_parts` and `release_parts` hooks. */
void assembly_move(const struct ledger_context *context, uint64_t handle, uint64_t next,
                   uint16_t owner);
void assembly_release_parts(const struct ledger_context *context, uint32_t index, uint64_t handle,
                            int delay_ms);
