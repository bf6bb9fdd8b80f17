#include "tests/support/cache_helpers.h"

#include "client/src/base/thread.h"
#include "proto/ledger/ledger.h"

#define ROUNDS_BETWEEN_LOOKS 2000

static const struct poold_fast_ *fast_of(struct user user)
{
    return (const void *)user.pool;
}

static const struct ledger_header *header_of(struct user user)
{
    return (const void *)fast_of(user)->header;
}

size_t cache_count(struct user user)
{
    const struct record *records = (const void *)fast_of(user)->records;
    size_t count = 0;
    for (uint32_t index = 0; index < header_of(user)->frontier; index++)
        count += word_state(records[index].word) == SLOT_CACHED;
    return count;
}

uint64_t cache_barriers(struct user user)
{
    return header_of(user)->barriers;
}

uint32_t cache_tick(struct user user)
{
    return header_of(user)->tick;
}

void cache_await_first_sweep(struct user user)
{
    for (int ticks = 0; ticks < 2; ticks++) {
        uint32_t tick = cache_tick(user);
        AWAIT(cache_tick(user) != tick);
    }
}

uint64_t cache_fill(struct user user, size_t count)
{
    poold_slot slots[16];
    uint64_t acquires = 0;
    int64_t deadline = now_ms() + AWAIT_MS;
    do {
        if (now_ms() > deadline)
            FAIL("the thread never got a cache");
        for (int round = 0; round < ROUNDS_BETWEEN_LOOKS; round++, acquires += count) {
            for (size_t i = 0; i < count; i++)
                assert_ok(poold_acquire(user.pool, &slots[i], 0));
            for (size_t i = 0; i < count; i++)
                assert_ok(poold_release(user.client, slots[i].handle));
        }
    } while (cache_count(user) < count);
    return acquires;
}

poold_slot cache_take(struct user user)
{
    for (poold_slot slot;; assert_ok(poold_release(user.client, slot.handle))) {
        cache_fill(user, 1);
        assert_ok(poold_acquire(user.pool, &slot, 0));
        if (cache_has(user, slot.handle))
            return slot;
    }
}

bool cache_has(struct user user, poold_handle handle)
{
    const struct poold_fast_ *fast = fast_of(user);
    return word_state(poold_record_of_(fast, handle & fast->index_field)->word) == SLOT_CACHED;
}

poold_slot cache_earn(struct user user)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    for (poold_slot slot;; assert_ok(poold_release(user.client, slot.handle))) {
        assert_ok(poold_acquire(user.pool, &slot, 0));
        if (poold_thread_of_(user.pool)->cache.state)
            return slot;
        if (now_ms() > deadline)
            FAIL("the thread never earned a cache");
    }
}

uint64_t *cache_gate(struct user user)
{
    const struct poold_cell_ *cell = poold_thread_of_(user.pool)->cache.cells;
    while (!cell->acquired)
        cell++;
    return (uint64_t *)poold_gate_of_(cell->acquired);
}

void cache_close_gate(struct user user)
{
    __atomic_fetch_and(cache_gate(user), ~(uint64_t)UINT32_MAX, __ATOMIC_SEQ_CST);
}

static struct pool_thread *own_of(struct user user)
{
    return (struct pool_thread *)(void *)poold_thread_of_(user.pool);
}

static bool is_open(struct user user)
{
    return poold_gate_(cache_gate(user));
}

size_t cache_batch_idle(struct user user)
{
    const struct pool_thread *own = own_of(user);
    return own->batch.idle && is_open(user) ? own->batch.idle : 0;
}

size_t cache_batch_held(struct user user)
{
    const struct pool_thread *own = own_of(user);
    return own->batch.held && is_open(user) ? own->batch.held : 0;
}

bool cache_batch_is_due(struct user user)
{
    const struct streak *streak = &own_of(user)->batch.streak;
    return streak->length + 1 == streak->threshold;
}

uint64_t cache_fill_batch(struct user user, poold_slot *slots, size_t count)
{
    uint64_t rounds = 0;
    int64_t deadline = now_ms() + AWAIT_MS;
    do {
        if (++rounds % ROUNDS_BETWEEN_LOOKS == 0 && now_ms() > deadline)
            FAIL("the thread never got a batch");
        assert_ok(poold_acquire_many(user.pool, slots, count, 0));
        assert_ok(poold_release_many(user.client, slots, count));
    } while (cache_batch_idle(user) != count);
    return rounds * count;
}
