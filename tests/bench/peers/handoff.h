/* Times the hand-off of slots from one worker to the other. relay.h has the loops. */
#pragma once

#include "tests/bench/peers/peer.h"
#include "tests/bench/peers/totals.h"

/* Whether the shape is one of hand-off. Ends the program if the peer cannot run it. */
bool handoff_is_wanted(const struct peer *peer, const struct params *params);
/* In each of the two workers, once it is attached. The first adds its figures to the tally. */
void handoff_work(const struct peer *peer, const struct params *params, int worker,
                  struct totals *totals);
