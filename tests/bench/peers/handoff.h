/* Times the hand-off of slots from one worker to the other. handoff_loops.h has the loops. */
#pragma once

#include "tests/bench/peers/peer.h"
#include "tests/bench/peers/totals.h"

/* Returns whether the shape is a hand-off. Ends the program if the peer cannot run it. */
bool handoff_is_wanted(const struct peer *peer, const struct params *params);
/* Call this in both workers, once they are attached. The first adds its figures to `totals`. */
void handoff_work(const struct peer *peer, const struct params *params, int worker,
                  struct totals *totals);
