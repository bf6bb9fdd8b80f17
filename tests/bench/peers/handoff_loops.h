/* The hand-off loops are written once, and compiled into each peer around its own calls, as in
 * loops.h.
 *
 * The first worker leads and the second follows, with a queue in each direction. Every slot is
 * stamped with its number, and the receiver checks it: a loss or a reordering ends the program. */
#pragma once

#include <err.h>
#include <inttypes.h>

#include "tests/bench/peers/loops.h"

/* These flags are in a stamp's top bits, above its number. */
#define STAMP_ANSWER (UINT64_C(1) << 63) /* the follower sends the stamp back, in another slot */
#define STAMP_LAST (UINT64_C(1) << 62)

/* The file that includes this one defines these. The first two return false to be called again. */
LOOP_INLINE bool peer_send(poold_slot *slot);
LOOP_INLINE bool peer_receive(poold_slot *slot);
LOOP_INLINE void peer_release_received(poold_slot *slot);

LOOP_INLINE void handoff_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

LOOP_INLINE void handoff_stamp(const poold_slot *slot, uint64_t stamp)
{
    *(uint64_t *)slot->data = stamp;
    loop_use(slot->data);
}

LOOP_INLINE uint64_t handoff_read(const poold_slot *slot, uint64_t number)
{
    uint64_t stamp = *(const uint64_t *)slot->data;
    uint64_t found = stamp & ~(STAMP_ANSWER | STAMP_LAST);
    if (found != number)
        errx(1, "slot %" PRIu64 " arrived in place of %" PRIu64, found, number);
    return stamp;
}

LOOP_INLINE void handoff_put(uint64_t stamp)
{
    poold_slot slot;
    peer_acquire(&slot, 0);
    handoff_stamp(&slot, stamp);
    while (!peer_send(&slot))
        handoff_relax();
}

LOOP_INLINE uint64_t handoff_get(uint64_t number)
{
    poold_slot slot;
    while (!peer_receive(&slot))
        handoff_relax();
    uint64_t stamp = handoff_read(&slot, number);
    peer_release_received(&slot);
    return stamp;
}

/* Sends the stamp back if it asks for that. Returns false after the last stamp. */
LOOP_INLINE bool handoff_answer(uint64_t stamp)
{
    if (stamp & STAMP_ANSWER)
        handoff_put(stamp);
    return !(stamp & STAMP_LAST);
}

LOOP_INLINE void handoff_run(const struct handoff_job *job)
{
    uint64_t number = job->first;
    uint64_t end = number + job->count;
    switch (job->kind) {
    case HANDOFF_STREAM:
        for (; number < end; number++)
            handoff_put(number);
        break;
    case HANDOFF_PING:
        for (; number < end; number++) {
            handoff_put(number | STAMP_ANSWER);
            handoff_get(number);
        }
        break;
    case HANDOFF_END:
        handoff_put(number | STAMP_LAST);
        break;
    case HANDOFF_FOLLOW:
        while (handoff_answer(handoff_get(number)))
            number++;
        break;
    }
}
