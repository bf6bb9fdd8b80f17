/* The timed loops are written once, and compiled into each peer around its own two calls. So every
 * peer does the same work, and one that lives in headers is inlined, as it is for its users. */
#pragma once

#include "tests/bench/peers/peer.h"

#define LOOP_INLINE static inline __attribute__((always_inline))

/* The file that includes this one defines these. Both check their result, where there is one, and
 * end the program on a failure. `index` says which of the held slots this is. */
LOOP_INLINE void peer_acquire(poold_slot *slot, size_t index);
LOOP_INLINE void peer_release(poold_slot *slot, size_t index);

/* This takes the place of the caller's work, so that the compiler cannot remove an acquire and its
 * release. */
LOOP_INLINE void loop_use(const void *data)
{
    __asm__ volatile("" : : "r"(data) : "memory");
}

LOOP_INLINE void loop_acquire(poold_slot *slots, size_t hold, bool write)
{
    for (size_t i = 0; i < hold; i++) {
        peer_acquire(&slots[i], i);
        if (write)
            *(size_t *)slots[i].data = i;
        loop_use(slots[i].data);
    }
}

LOOP_INLINE void loop_release(poold_slot *slots, size_t hold)
{
    for (size_t i = 0; i < hold; i++) {
        peer_release(&slots[i], i);
        loop_use(slots);
    }
}

LOOP_INLINE void loop_cycle(const struct job *job, size_t hold, bool write)
{
    poold_slot *slots = job->slots;
    for (size_t left = job->iterations; left > 0; left--) {
        loop_acquire(slots, hold, write);
        loop_release(slots, hold);
    }
}

/* The common cases get loops of their own, since any overhead would pull the ratios towards 1. */
LOOP_INLINE void loop_run(const struct job *job)
{
    if (job->kind == JOB_ACQUIRE)
        loop_acquire(job->slots, job->hold, job->write);
    else if (job->kind == JOB_RELEASE)
        loop_release(job->slots, job->hold);
    else if (job->write)
        loop_cycle(job, job->hold, true);
    else if (job->hold == 1)
        loop_cycle(job, 1, false);
    else
        loop_cycle(job, job->hold, false);
}
