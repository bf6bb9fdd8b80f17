#include "daemon/engine/scan.h"

#include <stdlib.h>

#include "proto/base/clock.h"
#include "proto/ledger/circuit.h"
#include "proto/ledger/classify.h"

#define POOL_COST 64    /* of entering a pool, in records */
#define SELECTED_COST 8 /* of tallying a slot, in records */

static bool append(struct scan *scan, struct pool *pool)
{
    size_t count = scan->pool_count;
    if ((count & (count - 1)) == 0) {
        struct pool **pools =
            reallocarray(scan->pools, count ? 2 * count : 1, sizeof(struct pool *));
        if (!pools)
            return false;
        scan->pools = pools;
    }
    scan->pools[scan->pool_count++] = pool_ref(pool);
    return true;
}

bool scan_has(const struct scan *scan, const struct pool *pool)
{
    for (size_t i = 0; i < scan->pool_count; i++)
        if (scan->pools[i] == pool)
            return true;
    return false;
}

bool scan_add(struct scan *scan, struct pool *pool)
{
    return scan_has(scan, pool) || append(scan, pool);
}

bool scan_add_all(struct scan *scan)
{
    list_for_each(struct pool, pool, &live_pools, link) {
        if (!append(scan, pool)) {
            scan_drop_pools(scan);
            return false;
        }
    }
    return true;
}

void scan_drop_pools(struct scan *scan)
{
    for (size_t i = 0; i < scan->pool_count; i++)
        pool_unref(scan->pools[i]);
    free(scan->pools);
    scan->pools = NULL;
    scan->pool_count = 0;
}

static void enter(struct scan *scan, struct pool *pool)
{
    scan->from = 0;
    scan->to = scan->whole ? pool->extent.high : ledger_frontier(&pool->ledger);
    scan->entered = true;
    scan->is_past_slots = false;
    scan->budget -= POOL_COST;
    scan->counters = (struct pool_counters){0};
    scan->generations = 0;
    scan->now = clock_tick();
    if (scan->enter)
        scan->enter(scan, pool);
}

static void enter_references(struct scan *scan, struct pool *pool)
{
    /* A paged listing may start among them. */
    if (scan->from < pool->ledger.first_reference)
        scan->from = pool->ledger.first_reference;
    scan->to = ledger_references_end(&pool->ledger);
    scan->is_past_slots = true;
    if (scan->enter_references)
        scan->enter_references(scan, pool);
}

void scan_skip_pool(struct scan *scan)
{
    scan->from = scan->to;
    scan->is_past_slots = true;
}

static void visit(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct pool_counters *counters = &scan->counters;
    unsigned state = word_state(word) < SLOT_STATE_COUNT ? word_state(word) : SLOT_STATE_COUNT;
    if (!ledger_is_reference(&pool->ledger, index)) {
        counters->states[state == SLOT_SENDING ? SLOT_QUEUED : state]++;
        scan->generations += word_generation(word);
    } else if (state > SLOT_FREE) {
        counters->references++;
    }
    if (scan->updates_counters && state == SLOT_HELD && !(word & FLAG_KEPT)) {
        uint32_t age = slot_age(&pool->ledger, index, word, scan->now);
        counters->oldest_hold = age > counters->oldest_hold ? age : counters->oldest_hold;
    }
    if (scan->visit)
        scan->visit(scan, pool, index, word);
    if (state <= SLOT_FREE || !(scan->select || scan->selects_all))
        return;

    struct slot_group slot = group_of_slot(pool, index, word, scan->now);
    scan->age = slot.oldest;
    if (scan->selects_all || scan->select(scan, pool, index, word)) {
        tally_add(&scan->tally, &slot);
        scan->budget -= SELECTED_COST;
    }
    if (pool->settings.strict && ledger_word(&pool->ledger, index) != word)
        scan->budget -= (int64_t)(pool->settings.slot_size / 64); /* it may have been poisoned */
}

static void update_counters(const struct scan *scan, struct pool *pool)
{
    /* The change is signed, since a generation wraps, and goes back when a batch is undone. */
    unsigned unused = 64 - GENERATION_BITS;
    uint64_t acquired = scan->generations - circuits_count_moves(&pool->ledger);
    for (size_t i = 0; i < MOVE_COUNTERS; i++)
        acquired -= load_relaxed(&pool->ledger.header->moves[i].count);
    int64_t change = (int64_t)((acquired - pool->totals->acquires) << unused) >> unused;
    if (change > 0)
        pool->totals->acquires += (uint64_t)change;
    pool->counters = scan->counters;
}

static bool step(struct job *job)
{
    struct scan *scan = container_of(job, struct scan, job);
    scan->budget = JOB_STEP;
    while (scan->position < scan->pool_count && scan->budget > 0) {
        struct pool *pool = scan->pools[scan->position];
        if (!scan->entered)
            enter(scan, pool);
        for (; scan->from < scan->to && scan->budget > 0; scan->budget--) {
            uint32_t index;
            if (scan->backwards)
                index = --scan->to;
            else
                index = scan->from++;
            visit(scan, pool, index, ledger_word(&pool->ledger, index));
        }
        if (scan->from < scan->to)
            return false;
        if (!scan->is_past_slots) {
            enter_references(scan, pool);
            continue;
        }
        if (scan->updates_counters)
            update_counters(scan, pool);
        if (scan->leave)
            scan->leave(scan, pool);
        scan->entered = false;
        scan->position++;
    }
    if (scan->position < scan->pool_count)
        return false;
    if (!scan->is_sorted)
        tally_sort(&scan->tally);
    scan->is_sorted = true;
    return !scan->finish || scan->finish(scan);
}

static void done(struct job *job)
{
    struct scan *scan = container_of(job, struct scan, job);
    struct scan held = *scan;
    scan->done(scan);
    tally_free(&held.tally);
    scan_drop_pools(&held);
}

void scan_start(struct scan *scan, enum job_queue queue)
{
    assert(!scan->updates_counters || queue == JOBS_ORDINARY);
    scan->job = (struct job){.step = step, .done = done};
    scan->position = 0;
    scan->entered = scan->is_sorted = false;
    job_submit(&scan->job, queue);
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
