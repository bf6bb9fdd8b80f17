#include "tests/bench/driver/series.h"

#include <string.h>

#include "tests/bench/harness/clock.h"

void series_add(struct series *series, const struct sample *sample)
{
    series->last = *sample;
    series->figures[series->rounds] = sample->figure;
    for (size_t part = 0; part < TAIL_PARTS; part++)
        series->tails[part][series->rounds] = sample->tail[part];
    series->rounds++;
}

double series_median(const struct series *series, double *least, double *most)
{
    double sorted[MAX_ROUNDS];
    memcpy(sorted, series->figures, sizeof(sorted));
    double median = median_of(sorted, series->rounds);
    *least = sorted[0];
    *most = sorted[series->rounds - 1];
    return median;
}

double series_ratio(const struct series *subject, const struct series *other)
{
    double ratios[MAX_ROUNDS];
    for (int i = 0; i < other->rounds; i++)
        ratios[i] = subject->figures[i] / other->figures[i];
    return median_of(ratios, other->rounds);
}
