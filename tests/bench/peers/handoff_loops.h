/* The hand-off loops, written once and compiled into each peer around its own calls, as in laps.h.
 *
 * The first worker leads and the second follows, with a queue in each direction. Every slot is
 * stamped with its number, and the receiver checks it: a loss or a reordering ends the program. */
#pragma once

#include <err.h>
#include <inttypes.h>

#include "tests/bench/peers/loops.h"

/* A stamp's flags, above its number. */
#define STAMP_ANSWER (UINT64_C(1) << 63) /* the follower sends the stamp back, in another slot */
#define STAMP_LAST (UINT64_C(1) << 62)

/* Defined by the file that includes this one. The first two return false to be called again. */
LAPS_INLINE bool peer_send(poold_slot *slot);
LAPS_INLINE bool peer_receive(poold_slot *slot);
LAPS_INLINE void peer_release_received(poold_slot *slot);

LAPS_INLINE void relay_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

LAPS_INLINE void relay_stamp(const poold_slot *slot, uint64_t stamp)
{
    *(uint64_t *)slot->data = stamp;
    laps_use(slot->data);
}

LAPS_INLINE uint64_t relay_read(const poold_slot *slot, uint64_t number)
{
    uint64_t stamp = *(const uint64_t *)slot->data;
    uint64_t found = stamp & ~(STAMP_ANSWER | STAMP_LAST);
    if (found != number)
        errx(1, "slot %" PRIu64 " arrived in place of %" PRIu64, found, number);
    return stamp;
}

LAPS_INLINE void relay_put(uint64_t stamp)
{
    poold_slot slot;
    peer_acquire(&slot, 0);
    relay_stamp(&slot, stamp);
    while (!peer_send(&slot))
        relay_relax();
}

LAPS_INLINE uint64_t relay_get(uint64_t number)
{
    poold_slot slot;
    while (!peer_receive(&slot))
        relay_relax();
    uint64_t stamp = relay_read(&slot, number);
    peer_release_received(&slot);
    return stamp;
}

/* Returns false after the last stamp. */
LAPS_INLINE bool relay_obey(uint64_t stamp)
{
    if (stamp & STAMP_ANSWER)
        relay_put(stamp);
    return !(stamp & STAMP_LAST);
}

LAPS_INLINE void relay_run(const struct leg *leg)
{
    uint64_t number = leg->first;
    uint64_t end = number + leg->count;
    switch (leg->kind) {
    case LEG_STREAM:
        for (; number < end; number++)
            relay_put(number);
        break;
    case LEG_PING:
        for (; number < end; number++) {
            relay_put(number | STAMP_ANSWER);
            relay_get(number);
        }
        break;
    case LEG_END:
        relay_put(number | STAMP_LAST);
        break;
    case LEG_FOLLOW:
        while (relay_obey(relay_get(number)))
            number++;
        break;
    }
}
