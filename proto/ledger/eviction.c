#include "proto/ledger/eviction.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/base/bounds.h"
#include "proto/ledger/wake.h"

#define GATE_MOST_AGE 255
#define MOST_WAIT_FOR_DAEMON_MS 5000
#define MOST_GENERATIONS_IN_TICK (UINT64_C(1) << 27)

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

bool barrier_is_available(void)
{
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    return commands > 0 && commands & MEMBARRIER_CMD_GLOBAL_EXPEDITED;
}

bool barrier_register(void)
{
    return membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0;
}

static bool pool_allows(const struct ledger *ledger)
{
    return atomic_load(&ledger->header->allows_caches) && !atomic_load(&ledger->header->features) &&
           !wake_is_wanted(ledger);
}

bool gate_open(const struct ledger *ledger, struct gate *gate, uint64_t flags)
{
    if (!pool_allows(ledger))
        return false;
    uint64_t epoch = (uint64_t)gate_epoch(atomic_load(&gate->word) + (UINT64_C(1) << 32)) << 32;
    atomic_store(&gate->opened_at, load_relaxed(&ledger->header->tick));
    atomic_store(&gate->word, flags | epoch | UINT64_C(1) << GATE_AGE_SHIFT);
    /* A waiter, or the daemon, says so and then evicts: one of the two sees the other. */
    if (pool_allows(ledger))
        return true;
    atomic_store(&gate->word, epoch);
    return false;
}

uint64_t gate_close(struct gate *gate)
{
    return atomic_fetch_and(&gate->word, ~(uint64_t)UINT32_MAX) & ~(uint64_t)UINT32_MAX;
}

static bool is_drained(const struct gate *gate, uint64_t word)
{
    uint64_t now = atomic_load(&gate->word);
    return gate_epoch(now) != gate_epoch(word) || !(now & GATE_UNDRAINED);
}

bool gate_make_barrier(const struct ledger_context *context, struct gate *gate, uint64_t word,
                       bool *has_barrier)
{
    /* Once it is drained, the verdicts stand, whatever its threads go on to store. */
    if (*has_barrier || !(word & GATE_UNDRAINED))
        return true;
    atomic_fetch_add_explicit(&context->ledger->header->barriers, 1, memory_order_relaxed);
    if ((*has_barrier = membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED) == 0))
        return true;
    _Atomic uint32_t never_changes = 0; /* a futex, since other sleeps can be cancelled */
    for (int ms = 0; !context->is_daemon && ms < MOST_WAIT_FOR_DAEMON_MS; ms++) {
        if (is_drained(gate, word))
            return true;
        futex_sleep(&never_changes, 0, 1);
    }
    return false;
}

void gate_clear(struct gate *gate, uint64_t word, uint64_t flag)
{
    uint64_t seen = atomic_load(&gate->word);
    for (int tries = 0; tries < SWAP_TRIES && gate_epoch(seen) == gate_epoch(word); tries++)
        if (atomic_compare_exchange_strong(&gate->word, &seen, seen & ~flag))
            return;
}

/* A handle has fewer generations than a word, so a gate must not stay open until they come round.
 */
static uint32_t most_age(const struct ledger *ledger)
{
    uint64_t window = UINT64_MAX / ledger->generation_unit + 1;
    return (uint32_t)at_most(window / MOST_GENERATIONS_IN_TICK, GATE_MOST_AGE);
}

bool gate_tick(const struct ledger *ledger, struct gate *gate)
{
    uint64_t word = atomic_load(&gate->word);
    uint32_t age = load_relaxed(&ledger->header->tick) - atomic_load(&gate->opened_at) + 1;
    if (!(uint32_t)word || !age || age > most_age(ledger))
        return word & GATE_UNDRAINED;
    atomic_compare_exchange_strong(&gate->word, &word, word >> 32 << 32 | age << GATE_AGE_SHIFT);
    return false;
}

/* This is a swap, since a slow evictor may come to it long after the slot has gone on. */
static void copy_evidence(const struct eviction *slot, _Atomic uint64_t *field, uint64_t value)
{
    uint64_t seen = atomic_load(field);
    if (ledger_raw_word(slot->ledger, slot->index) == slot->cached)
        atomic_compare_exchange_strong(field, &seen, value);
}

void eviction_record_acquire(const struct eviction *slot, uint64_t held, uint32_t stamp,
                             bool is_latest)
{
    struct record *record = &slot->ledger->records[slot->index];
    uint32_t age = stamp >> GATE_AGE_SHIFT; /* 0 if the gate had closed, as this eviction began */
    if (is_latest)
        copy_evidence(slot, &record->tick,
                      age ? slot->opened_at + age - 1 : load_relaxed(&slot->ledger->header->tick));
    copy_evidence(slot, &record->acquired[word_generation(held) & 1],
                  evidence_of_owner(held, (uint16_t)stamp));
}

void eviction_record_release(const struct eviction *slot, uint64_t held, uint16_t site)
{
    copy_evidence(slot, &slot->ledger->records[slot->index].released,
                  evidence_of_owner(held, site));
}
