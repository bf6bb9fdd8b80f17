/* The timed loops, written once and compiled into each peer around its own two calls. So everyone
 * does the same work, and a peer that lives in headers is inlined, as it is for its users. */
#pragma once

#include "tests/bench/peers/peer.h"

#define LAPS_INLINE static inline __attribute__((always_inline))

/* Defined by the file that includes this one. Both check their result, where there is one, and
 * end the program on a failure. `index` says which of the held slots this is. */
LAPS_INLINE void peer_acquire(poold_slot *slot, size_t index);
LAPS_INLINE void peer_release(poold_slot *slot, size_t index);

/* Stands for the caller's work: the compiler may not cancel an acquire against its release. */
LAPS_INLINE void laps_use(const void *data)
{
    __asm__ volatile("" : : "r"(data) : "memory");
}

LAPS_INLINE void laps_take(poold_slot *slots, size_t hold, bool write)
{
    for (size_t i = 0; i < hold; i++) {
        peer_acquire(&slots[i], i);
        if (write)
            *(size_t *)slots[i].data = i;
        laps_use(slots[i].data);
    }
}

LAPS_INLINE void laps_give(poold_slot *slots, size_t hold)
{
    for (size_t i = 0; i < hold; i++) {
        peer_release(&slots[i], i);
        laps_use(slots);
    }
}

LAPS_INLINE void laps_cycle(const struct job *job, size_t hold, bool write)
{
    poold_slot *slots = job->slots;
    for (size_t left = job->laps; left > 0; left--) {
        laps_take(slots, hold, write);
        laps_give(slots, hold);
    }
}

/* The common cases get loops of their own, since any overhead would pull the ratios towards 1. */
LAPS_INLINE void laps_run(const struct job *job)
{
    if (job->kind == JOB_TAKE)
        laps_take(job->slots, job->hold, job->write);
    else if (job->kind == JOB_GIVE)
        laps_give(job->slots, job->hold);
    else if (job->write)
        laps_cycle(job, job->hold, true);
    else if (job->hold == 1)
        laps_cycle(job, 1, false);
    else
        laps_cycle(job, job->hold, false);
}
