/* Waiting for a free slot.
 *
 * A waiter arms the header's `wanted` word, looks for a slot, and only then sleeps. A releaser
 * frees its slot, and then reads `wanted`: one of the two sees the other. It wakes everyone first
 * and disarms last, and only if nobody has armed since, so a releaser that dies or stops half way
 * leaves the word armed for the next one. Sleeps are bounded all the same. */
#pragma once

#include "proto/party.h"

enum {
    WANTED_BY_CLIENT = 1,
    WANTED_BY_DAEMON = 2,
    WANTED_BY_ANY = 3, /* the bits above these count the armings */
};

#define WAKE_RECHECK_MS 100

static inline bool wake_is_wanted(const struct ledger *ledger)
{
    return atomic_load(&ledger->header->wanted) & WANTED_BY_ANY;
}

/* Returns the ticket for wake_sleep(). */
uint32_t wake_arm(const struct ledger *ledger, uint32_t by);
/* 0, or E_INTERRUPTED after a signal. A negative timeout is the longest allowed. */
int wake_sleep(const struct ledger *ledger, uint32_t ticket, int timeout_ms);
void wake_waiters(const struct party *party);

/* The futex itself, for any 32-bit word. */
int futex_sleep(_Atomic uint32_t *word, uint32_t expected, int timeout_ms);
void futex_wake(_Atomic uint32_t *word);
