/* Has `poolctl top` watch the sample's daemon, as often as it can. Any failure ends the program. */
#pragma once

#include "tests/bench/harness/params.h"

/* Returns once it has drawn the first pool. */
void top_start(const struct params *params);
/* Does nothing if it was not started. */
void top_stop(void);
