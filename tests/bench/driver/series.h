/* A series is one contender's samples in one row. The subject's is never shorter than another's. */
#pragma once

#include "tests/bench/driver/sample.h"

#define MAX_ROUNDS 999

struct series {
    struct sample last; /* a failure ends the series */
    int rounds;
    double figures[MAX_ROUNDS];
    double tails[TAIL_PARTS][MAX_ROUNDS];
};

static inline bool series_is_whole(const struct series *series)
{
    return series->last.status == SAMPLE_TAKEN;
}

void series_add(struct series *series, const struct sample *sample);
/* Returns the median, and gives the extremes. */
double series_median(const struct series *series, double *least, double *most);
/* Returns the median of each round's own ratio, since a machine's speed drifts between rounds. */
double series_ratio(const struct series *subject, const struct series *other);
