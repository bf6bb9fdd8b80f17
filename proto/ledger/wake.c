#include "proto/ledger/wake.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int futex_sleep(_Atomic uint32_t *word, uint32_t expected, int timeout_ms)
{
    /* Always with a timeout: then a handled signal ends the wait, even under SA_RESTART. */
    if (timeout_ms < 0)
        timeout_ms = INT_MAX;
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    long result = syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout, NULL, 0);
    return result < 0 && errno == EINTR ? E_INTERRUPTED : 0;
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

uint32_t bell_arm(struct bell bell, uint32_t by)
{
    uint32_t ticket = atomic_load(bell.sequence);
    uint32_t wanted = atomic_load(bell.wanted);
    for (int tries = 0; tries < SWAP_TRIES; tries++)
        if (atomic_compare_exchange_strong(bell.wanted, &wanted, (wanted + WANTED_BY_ANY + 1) | by))
            break;
    return ticket;
}

int bell_sleep(struct bell bell, uint32_t ticket, int timeout_ms)
{
    if (timeout_ms < 0 || timeout_ms > WAKE_RECHECK_MS)
        timeout_ms = WAKE_RECHECK_MS;
    return futex_sleep(bell.sequence, ticket, timeout_ms);
}

void bell_ring(struct bell bell, bool (*tell)(const void *context, uint32_t who),
               const void *context)
{
    uint32_t wanted = atomic_load(bell.wanted);
    uint32_t left = wanted & ~(uint32_t)WANTED_BY_CLIENT;
    if (wanted & WANTED_BY_CLIENT) {
        atomic_fetch_add(bell.sequence, 1);
        futex_wake(bell.sequence);
    }
    for (uint32_t who = WANTED_BY_DAEMON; who <= WANTED_BY_POLLER; who <<= 1)
        if (wanted & who && tell(context, who))
            left &= ~who;
    if (left != wanted)
        atomic_compare_exchange_strong(bell.wanted, &wanted, left);
}

static struct bell bell_of(const struct ledger *ledger)
{
    return (struct bell){&ledger->header->wanted, &ledger->header->wake_sequence};
}

uint32_t wake_arm(const struct ledger *ledger, uint32_t by)
{
    return bell_arm(bell_of(ledger), by);
}

int wake_sleep(const struct ledger *ledger, uint32_t ticket, int timeout_ms)
{
    return bell_sleep(bell_of(ledger), ticket, timeout_ms);
}

static bool tell_daemon(const void *context, uint32_t who)
{
    const struct party *party = context;
    return who != WANTED_BY_DAEMON || party->hooks->ring(party);
}

void wake_waiters(const struct party *party)
{
    bell_ring(bell_of(party->ledger), tell_daemon, party);
}
