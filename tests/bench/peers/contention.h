/* Measures the combined rate of many workers on one pool, even of more than there are CPUs. A
 * worker's own clock would count the time that it was not running, so all count their iterations in
 * one window of time. */
#pragma once

#include "tests/bench/peers/peer.h"
#include "tests/bench/peers/totals.h"

/* Call this in each worker process, once it is attached. It runs the threads, which add to
 * `totals`. */
void contention_work(const struct peer *peer, const struct params *params, int process,
                     struct totals *totals);
