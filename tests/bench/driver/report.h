/* Prints the results. A contender that failed in any round has no figure, and a target that needs
 * it is not judged. */
#pragma once

#include "tests/bench/driver/verdict.h"

struct score {
    int verdicts[VERDICTS];
    int failed; /* series, whether or not they have a target */
};

void report_head(const struct setting *setting, int rounds);
void report_row(const struct row *row, const struct series *series, struct score *score);
void report_score(const struct score *score);
