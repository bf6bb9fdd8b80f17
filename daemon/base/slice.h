/* Bounds by time how long one kind of work keeps the loop, where its items differ too much in cost
 * to be counted. */
#pragma once

#include <stdbool.h>

#include "proto/base/clock.h"

#define SLICE_NS 1000000

/* A slice starts zeroed, but for `least`. */
struct slice {
    unsigned least; /* so many items are done whatever the time; one always is */
    unsigned items;
    int64_t end;
};

/* Call this before each item. Returns false once the rest should wait for the loop's next turn. */
static inline bool slice_has_room(struct slice *slice)
{
    if (slice->items++)
        return slice->items <= slice->least || clock_ns(CLOCK_MONOTONIC) < slice->end;
    slice->end = clock_ns(CLOCK_MONOTONIC) + SLICE_NS;
    return true;
}
