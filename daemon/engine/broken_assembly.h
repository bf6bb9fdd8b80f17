/* Frees what is left of an assembly that has lost its parent or one of its parts. */
#pragma once

#include "daemon/model/pool.h"

/* Frees a parent in transit if a part's pool was destroyed by force, since an assembly arrives
 * whole or not at all. Returns true if it did. Call it before a slot arrives. */
bool assembly_drop_if_cut(struct pool *pool, uint32_t index);
/* Calls assembly_drop_if_cut() for the sweep, and frees a part in transit whose parent has gone
 * without it, as when another of the assembly's pools was spoiled or destroyed by force. */
void assembly_collect(struct pool *pool, uint32_t index, uint64_t word);
