/* Times operations one at a time, to show the slow ones that a mean hides. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* These are in nanoseconds. The first three include the timer's cost. */
struct tail {
    int64_t median, p999, maximum;
    int64_t timer; /* the median for an operation that does nothing */
};

/* Does `count` operations, 0 or 1, and returns the time that they took. */
typedef int64_t tail_fn(void *context, size_t count);

/* Goes on for `ms`, and until there are enough operations for a 99.9th percentile. */
struct tail tail_measure(tail_fn *time, void *context, long ms);
