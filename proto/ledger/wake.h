/* Doorbells let a process sleep until a pool has a free slot, or a channel has a slot or room.
 *
 * A waiter arms the doorbell's `wanted` word, looks for a slot, and only then sleeps. A releaser
 * frees its slot, and then reads `wanted`: one of the two sees the other. It wakes everyone first
 * and disarms last, and only if nobody has armed since, so a releaser that dies or stops half way
 * leaves the word armed for the next one. Sleeps are bounded all the same. */
#pragma once

#include "proto/ledger/context.h"

enum {
    WANTED_BY_CLIENT = 1,
    WANTED_BY_DAEMON = 2,
    WANTED_BY_POLLER = 4, /* of a channel's eventfd */
    WANTED_BY_ANY = 7,    /* the bits above these count the armings */
};

/* Points to the two shared words of one thing that can be waited for. */
struct doorbell {
    _Atomic uint32_t *wanted;
    _Atomic uint32_t *sequence; /* the futex */
};

/* A signal that is handled between two sleeps, or as one times out, does not end the wait: a futex
 * takes no signal mask. This period keeps those instants away from the round times at which a timer
 * that was set just before the wait goes off. */
#define WAKE_RECHECK_MS 79

static inline bool wake_is_wanted(const struct ledger *ledger)
{
    return atomic_load(&ledger->header->wanted) & WANTED_BY_ANY;
}

/* Returns the sequence for doorbell_sleep(). */
uint32_t doorbell_arm(struct doorbell doorbell, uint32_t by);
int doorbell_sleep(struct doorbell doorbell, uint32_t sequence, int timeout_ms);
/* Wakes only the sleepers, and leaves the doorbell armed. */
void doorbell_wake(struct doorbell doorbell);
/* Wakes the sleepers, and calls `wake_other` for each other kind of waiter. That returns false if
 * it could not wake them, which leaves the doorbell armed. */
void doorbell_signal(struct doorbell doorbell, bool (*wake_other)(const void *data, uint32_t who),
                     const void *data);

/* These arm, sleep on, wake and signal a pool's doorbell. */
uint32_t wake_arm(const struct ledger *ledger, uint32_t by);
/* Returns 0, or E_INTERRUPTED after a signal. A negative timeout means the longest allowed. */
int wake_sleep(const struct ledger *ledger, uint32_t sequence, int timeout_ms);
void wake_sleepers(const struct ledger *ledger);
void wake_waiters(const struct ledger_context *context);

/* These are the plain futex calls, for any 32-bit word. */
int futex_sleep(_Atomic uint32_t *word, uint32_t expected, int timeout_ms);
void futex_wake(_Atomic uint32_t *word);
