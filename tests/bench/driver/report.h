/* Prints the results and checks the targets. A ratio is the median of each round's own ratio, since
 * a machine's speed drifts between rounds. A contender that failed in any round has no figure, and
 * a target that needs it is not checked. */
#pragma once

#include "tests/bench/driver/sample.h"

#define MAX_ROUNDS 999

/* Holds one contender's samples in one row. */
struct series {
    struct sample last; /* a failure ends the series */
    double figures[MAX_ROUNDS];
    double tails[TAIL_PARTS][MAX_ROUNDS];
};

struct score {
    int met, missed, unjudged;
    int failed; /* series, whether or not they have a target */
};

void report_head(const struct setting *setting, int rounds);
void report_row(const struct row *row, const struct series *series, int rounds,
                struct score *score);
void report_score(const struct score *score);
