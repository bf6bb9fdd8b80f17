#include "daemon/engine/counting_scan.h"

#include <string.h>

#include "proto/base/clock.h"
#include "proto/ledger/classify.h"

#define SELECTED_COST 8 /* of tallying a slot, in records */

static struct counting_scan *counting_scan_of(struct scan *scan)
{
    return container_of(scan, struct counting_scan, scan);
}

static void enter(struct scan *scan, struct pool *pool)
{
    struct counting_scan *counting = counting_scan_of(scan);
    memset(counting->states, 0, sizeof counting->states);
    counting->generations = counting->references = counting->oldest_hold = 0;
    counting->now = clock_tick();
    if (counting->enter)
        counting->enter(counting, pool);
}

static void visit(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct counting_scan *counting = counting_scan_of(scan);
    unsigned state = word_state(word) < SLOT_STATE_COUNT ? word_state(word) : SLOT_STATE_COUNT;
    if (ledger_is_reference(&pool->ledger, index)) {
        counting->references += state > SLOT_FREE;
    } else {
        counting->states[state == SLOT_SENDING ? SLOT_QUEUED : state]++;
        counting->generations += word_generation(word);
    }
    if (counting->updates_counters && state == SLOT_HELD && !(word & FLAG_KEPT)) {
        uint32_t age = slot_age(&pool->ledger, index, word, counting->now);
        counting->oldest_hold = age > counting->oldest_hold ? age : counting->oldest_hold;
    }
    if (counting->look)
        counting->look(counting, pool, index, word);
    if (state == SLOT_ABSENT || state == SLOT_FREE || !counting->select)
        return;

    struct slot_group slot = group_of_slot(pool, index, word, counting->now);
    if (counting->select(counting, pool, index, word, slot.oldest)) {
        tally_add(&counting->tally, &slot);
        scan->budget -= SELECTED_COST;
    }
    if (pool->settings.strict && ledger_word(&pool->ledger, index) != word)
        scan->budget -= (int64_t)(pool->settings.slot_size / 64); /* it may have been poisoned */
}

static void update_counters(const struct counting_scan *counting, struct pool *pool)
{
    struct pool_counters *counters = &pool->counters;
    /* The change is signed, since a generation wraps, and goes back when a batch is undone. */
    unsigned unused = 64 - GENERATION_BITS;
    uint64_t acquired = counting->generations;
    for (size_t i = 0; i < MOVE_COUNTERS; i++)
        acquired -= load_relaxed(&pool->ledger.header->moves[i].count);
    int64_t change = (int64_t)((acquired - pool->totals->acquires) << unused) >> unused;
    if (change > 0)
        pool->totals->acquires += (uint64_t)change;
    counters->oldest_hold = counting->oldest_hold;
    counters->references = counting->references;
    memcpy(counters->states, counting->states, sizeof counters->states);
}

static void leave(struct scan *scan, struct pool *pool)
{
    struct counting_scan *counting = counting_scan_of(scan);
    if (counting->updates_counters)
        update_counters(counting, pool);
    if (counting->leave)
        counting->leave(counting, pool);
}

static void done(struct scan *scan)
{
    struct counting_scan *counting = counting_scan_of(scan);
    tally_sort(&counting->tally);
    counting->done(counting);
}

void counting_scan_start(struct counting_scan *counting, enum job_queue queue)
{
    counting->scan.enter = enter;
    counting->scan.visit = visit;
    counting->scan.leave = leave;
    counting->scan.done = done;
    counting->started = true;
    scan_start(&counting->scan, queue);
}

void counting_scan_free(struct counting_scan *counting)
{
    tally_free(&counting->tally);
    if (!counting->started)
        scan_drop_pools(&counting->scan);
}

bool counting_scan_select_all(struct counting_scan *counting, struct pool *pool, uint32_t index,
                              uint64_t word, uint32_t age)
{
    (void)counting;
    (void)pool;
    (void)index;
    (void)word;
    (void)age;
    return true;
}

bool age_surely_reaches(uint32_t age, uint64_t milliseconds)
{
    return milliseconds == 0 || (uint64_t)age * TICK_MS >= milliseconds + TICK_MS;
}

bool slot_is_overdue(const struct pool *pool, uint64_t word, uint32_t age)
{
    uint64_t limit = pool->settings.leak_after_ms;
    return word_state(word) == SLOT_HELD && !(word & FLAG_KEPT) && limit &&
           age_surely_reaches(age, limit);
}
