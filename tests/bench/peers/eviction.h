/* Measures what a thread suffers when another releases a slot out of its cache. That is too rare
 * for a percentile to show, so only the operations around it are timed. */
#pragma once

#include "tests/bench/peers/peer.h"
#include "tests/bench/peers/totals.h"

/* Call this in the one worker, once it is attached. */
void eviction_work(const struct peer *peer, const struct params *params, struct totals *totals);
