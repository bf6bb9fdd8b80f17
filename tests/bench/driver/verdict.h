/* Judges a target by a sign test on the rounds, which assumes nothing about their noise. */
#pragma once

#include "tests/bench/driver/series.h"

enum verdict {
    VERDICT_NONE,     /* there is no target */
    VERDICT_UNJUDGED, /* a figure is absent */
    VERDICT_CLOSE,    /* these rounds cannot tell */
    VERDICT_MET,
    VERDICT_MISSED,
    VERDICTS
};

/* `series` has one entry for each of the row's contenders. */
enum verdict verdict_of(const struct row *row, const struct series *series, size_t index);
const char *verdict_name(enum verdict verdict);
