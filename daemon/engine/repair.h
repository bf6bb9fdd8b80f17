/* Mends what a process that was killed in the middle of a step may have left in a ledger. */
#pragma once

#include "daemon/model/pool.h"

/* These mend a free slot that is unmarked, a deadline that is unannounced and a count that is too
 * high. Call the first for each used record, and then the second. */
void pool_repair_slot(struct pool *pool, uint32_t index, uint64_t word);
void pool_finish_repair(struct pool *pool, bool has_shared);
