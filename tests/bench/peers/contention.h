/* The combined rate of many workers on one pool, even of more than there are CPUs. A worker's own
 * clock would count the time that it was not running, so all count their laps in one window. */
#pragma once

#include "tests/bench/peers/peer.h"
#include "tests/bench/peers/totals.h"

/* In each worker process, once it is attached. Runs its `threads`, which add to the tally. */
void contention_work(const struct peer *peer, const struct params *params, int process,
                     struct totals *totals);
