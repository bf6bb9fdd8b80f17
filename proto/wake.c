#include "proto/wake.h"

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

uint32_t wake_arm(const struct ledger *ledger, uint32_t by)
{
    struct ledger_header *header = ledger->header;
    uint32_t ticket = atomic_load(&header->wake_sequence);
    uint32_t wanted = atomic_load(&header->wanted);
    for (int tries = 0; tries < SWAP_TRIES; tries++)
        if (atomic_compare_exchange_strong(&header->wanted, &wanted,
                                           (wanted + WANTED_BY_ANY + 1) | by))
            break;
    return ticket;
}

int wake_sleep(const struct ledger *ledger, uint32_t ticket, int timeout_ms)
{
    if (timeout_ms < 0 || timeout_ms > WAKE_RECHECK_MS)
        timeout_ms = WAKE_RECHECK_MS;
    return futex_sleep(&ledger->header->wake_sequence, ticket, timeout_ms);
}

void wake_waiters(const struct party *party)
{
    struct ledger_header *header = party->ledger->header;
    uint32_t wanted = atomic_load(&header->wanted);
    uint32_t left = wanted;
    if (wanted & WANTED_BY_CLIENT) {
        atomic_fetch_add(&header->wake_sequence, 1);
        futex_wake(&header->wake_sequence);
        left &= ~(uint32_t)WANTED_BY_CLIENT;
    }
    if (wanted & WANTED_BY_DAEMON && party->hooks->ring(party))
        left &= ~(uint32_t)WANTED_BY_DAEMON;
    if (left != wanted)
        atomic_compare_exchange_strong(&header->wanted, &wanted, left);
}
