#include "proto/ledger/wake.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/time_types.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Both of these take a __kernel_timespec, whatever the size of the program's time_t. */
#ifdef SYS_futex_time64
#define FUTEX_CALL SYS_futex_time64
#else
#define FUTEX_CALL SYS_futex
#endif

int futex_sleep(_Atomic uint32_t *word, uint32_t expected, int timeout_ms)
{
    /* There is always a timeout, so that a handled signal ends the wait even under SA_RESTART. */
    if (timeout_ms < 0)
        timeout_ms = INT_MAX;
    struct __kernel_timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    long result = syscall(FUTEX_CALL, word, FUTEX_WAIT, expected, &timeout, NULL, 0);
    return result < 0 && errno == EINTR ? E_INTERRUPTED : 0;
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(FUTEX_CALL, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

uint32_t doorbell_arm(struct doorbell doorbell, uint32_t by)
{
    uint32_t sequence = atomic_load(doorbell.sequence);
    uint32_t wanted = atomic_load(doorbell.wanted);
    for (int tries = 0; tries < SWAP_TRIES; tries++)
        if (atomic_compare_exchange_strong(doorbell.wanted, &wanted,
                                           (wanted + WANTED_BY_ANY + 1) | by))
            break;
    return sequence;
}

int doorbell_sleep(struct doorbell doorbell, uint32_t sequence, int timeout_ms)
{
    if (timeout_ms < 0 || timeout_ms > WAKE_RECHECK_MS)
        timeout_ms = WAKE_RECHECK_MS;
    return futex_sleep(doorbell.sequence, sequence, timeout_ms);
}

void doorbell_wake(struct doorbell doorbell)
{
    atomic_fetch_add(doorbell.sequence, 1);
    futex_wake(doorbell.sequence);
}

void doorbell_signal(struct doorbell doorbell, bool (*wake_other)(const void *data, uint32_t who),
                     const void *data)
{
    uint32_t wanted = atomic_load(doorbell.wanted);
    uint32_t left = wanted & ~(uint32_t)WANTED_BY_CLIENT;
    if (wanted & WANTED_BY_CLIENT)
        doorbell_wake(doorbell);
    for (uint32_t who = WANTED_BY_DAEMON; who <= WANTED_BY_POLLER; who <<= 1)
        if (wanted & who && wake_other(data, who))
            left &= ~who;
    if (left != wanted)
        atomic_compare_exchange_strong(doorbell.wanted, &wanted, left);
}

static struct doorbell doorbell_of(const struct ledger *ledger)
{
    return (struct doorbell){&ledger->header->wanted, &ledger->header->wake_sequence};
}

uint32_t wake_arm(const struct ledger *ledger, uint32_t by)
{
    return doorbell_arm(doorbell_of(ledger), by);
}

int wake_sleep(const struct ledger *ledger, uint32_t sequence, int timeout_ms)
{
    return doorbell_sleep(doorbell_of(ledger), sequence, timeout_ms);
}

void wake_sleepers(const struct ledger *ledger)
{
    doorbell_wake(doorbell_of(ledger));
}

static bool wake_daemon(const void *data, uint32_t who)
{
    const struct ledger_context *context = data;
    return who != WANTED_BY_DAEMON || context->hooks->notify_daemon(context);
}

void wake_waiters(const struct ledger_context *context)
{
    doorbell_signal(doorbell_of(context->ledger), wake_daemon, context);
}
