/* The sweep is a pool's periodic scan. It warns of overdue slots, checks poison, corrects gauges
 * and shares, trims idle slots, and removes an unused ephemeral pool. The period follows from the
 * settings, and is stretched so that sweeping a large pool takes about 0.2% of a core. */
#pragma once

#include "daemon/model/pool.h"

/* The tick calls this. Returns true if the pool will need a further sweep. */
bool sweep_if_due(struct pool *pool, int64_t now);
