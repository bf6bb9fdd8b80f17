#include "daemon/engine/counting_scan.h"

#include <string.h>

#include "proto/base/clock.h"
#include "proto/ledger/classify.h"

#define SELECTED_COST 8 /* in records */

static struct census *census_of(struct scan *scan)
{
    return container_of(scan, struct census, scan);
}

static void enter(struct scan *scan, struct pool *pool)
{
    struct census *census = census_of(scan);
    memset(census->states, 0, sizeof census->states);
    census->generations = census->references = census->oldest_hold = 0;
    census->now = clock_tick();
    if (census->enter)
        census->enter(census, pool);
}

static void visit(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct census *census = census_of(scan);
    unsigned state = word_state(word) < SLOT_STATE_COUNT ? word_state(word) : SLOT_STATE_COUNT;
    if (ledger_is_reference(&pool->ledger, index)) {
        census->references += state > SLOT_FREE;
    } else {
        census->states[state == SLOT_SENDING ? SLOT_QUEUED : state]++;
        census->generations += word_generation(word);
    }
    if (census->updates_counters && state == SLOT_HELD && !(word & FLAG_KEPT)) {
        uint32_t age = slot_age(&pool->ledger, index, word, census->now);
        census->oldest_hold = age > census->oldest_hold ? age : census->oldest_hold;
    }
    if (census->look)
        census->look(census, pool, index, word);
    if (state == SLOT_ABSENT || state == SLOT_FREE || !census->select)
        return;

    struct group slot = group_of_slot(pool, index, word, census->now);
    if (census->select(census, pool, index, word, slot.oldest)) {
        tally_add(&census->tally, &slot);
        scan->budget -= SELECTED_COST;
    }
    if (pool->settings.strict && ledger_word(&pool->ledger, index) != word)
        scan->budget -= (int64_t)(pool->settings.slot_size / 64); /* it may have been poisoned */
}

static void update_counters(const struct census *census, struct pool *pool)
{
    struct counters *counters = &pool->counters;
    /* A generation wraps, and goes back when a batch is undone: so the change is signed. */
    unsigned unused = 64 - GENERATION_BITS;
    uint64_t acquired = census->generations;
    for (size_t i = 0; i < MOVE_COUNTERS; i++)
        acquired -= load_relaxed(&pool->ledger.header->moves[i].count);
    int64_t change = (int64_t)((acquired - pool->totals->acquires) << unused) >> unused;
    if (change > 0)
        pool->totals->acquires += (uint64_t)change;
    counters->oldest_hold = census->oldest_hold;
    counters->references = census->references;
    memcpy(counters->states, census->states, sizeof counters->states);
}

static void leave(struct scan *scan, struct pool *pool)
{
    struct census *census = census_of(scan);
    if (census->updates_counters)
        update_counters(census, pool);
    if (census->leave)
        census->leave(census, pool);
}

static void done(struct scan *scan)
{
    struct census *census = census_of(scan);
    tally_sort(&census->tally);
    census->done(census);
}

void census_start(struct census *census, enum job_queue queue)
{
    census->scan.enter = enter;
    census->scan.visit = visit;
    census->scan.leave = leave;
    census->scan.done = done;
    census->started = true;
    scan_start(&census->scan, queue);
}

void census_free(struct census *census)
{
    tally_free(&census->tally);
    if (!census->started)
        scan_drop_pools(&census->scan);
}

bool census_select_all(struct census *census, struct pool *pool, uint32_t index, uint64_t word,
                       uint32_t age)
{
    (void)census;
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
