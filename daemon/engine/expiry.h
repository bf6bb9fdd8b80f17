/* Acts on deadlines that have passed: it ends lifetimes, delays, quarantines and offers. */
#pragma once

#include "daemon/model/pool.h"

/* Starts a scan if a deadline has passed, and otherwise schedules the pool for the earliest one. */
void expiry_run_if_due(struct pool *pool);
/* Ends a held slot's handle. With `reuse`, the slot does not wait for its holder to notice. */
bool expiry_revoke(struct pool *pool, uint32_t index, uint64_t word, enum daemon_reason reason,
                   bool reuse);
