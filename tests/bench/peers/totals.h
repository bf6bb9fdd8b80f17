/* The workers of a sample share these totals with their parent. */
#pragma once

#include <stdatomic.h>

#include "tests/bench/peers/tail.h"

#define WORKERS 2 /* of a hand-off */
#define WARM_UP_MS 10
#define SLICE_NS 200000 /* between two readings of the clock, at least */
#define BARRIER_LIMIT_MS 10000

struct totals {
    atomic_long ready; /* how many times a worker has come to a barrier */
    atomic_llong ns;
    atomic_llong slots;
    atomic_llong waits;  /* for an answer, by the leader of a hand-off */
    atomic_llong sleeps; /* its voluntary context switches in that time */
    atomic_llong start;  /* of the window of shape=crowd, which lasts `ns` */
    struct tail tail;    /* the first worker's, if it is asked for */
};
