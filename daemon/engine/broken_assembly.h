/* Frees what is left of an assembly that has lost its parent or one of its parts. */
#pragma once

#include "daemon/model/pool.h"

/* If the slot is a parent in transit, and a part's pool has been destroyed by force, frees it: an
 * assembly arrives whole or not at all. Call before a slot arrives. */
bool assembly_drop_if_cut(struct pool *pool, uint32_t index);
/* For the sweep: the same, and frees a part in transit whose parent has gone without it, as when a
 * pool of another of the assembly's slots was spoiled, or destroyed by force. */
void assembly_collect(struct pool *pool, uint32_t index, uint64_t word);
