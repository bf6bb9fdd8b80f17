/* A pool's periodic census: warns of overdue slots, checks poison, corrects gauges and shares,
 * trims idle slots, and removes an ephemeral pool that nobody uses. The period follows from the
 * settings, and is stretched for a large pool so that sweeping it takes about 0.2% of a core. */
#pragma once

#include "daemon/model/pool.h"

/* For the tick. True if the pool will need a further sweep. */
bool sweep_if_due(struct pool *pool, int64_t now);
