/* Acts on deadlines that have passed: ends lifetimes, delays and quarantines. */
#pragma once

#include "daemon/model/pool.h"

/* Otherwise arranges to be called again in time. */
void expiry_run_if_due(struct pool *pool);
/* Ends a held slot's handle. With `reuse`, the slot does not wait for its holder to notice. */
bool expiry_revoke(struct pool *pool, uint32_t index, uint64_t word, enum daemon_reason reason,
                   bool reuse);
