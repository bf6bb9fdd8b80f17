#include "daemon/engine/scan.h"

#include <stdlib.h>

#define POOL_COST 64 /* of entering a pool, in records */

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

bool scan_add(struct scan *scan, struct pool *pool)
{
    for (size_t i = 0; i < scan->pool_count; i++)
        if (scan->pools[i] == pool)
            return true;
    return append(scan, pool);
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

static bool step(struct job *job)
{
    struct scan *scan = container_of(job, struct scan, job);
    scan->budget = JOB_STEP;
    while (scan->position < scan->pool_count && scan->budget > 0) {
        struct pool *pool = scan->pools[scan->position];
        if (!scan->entered)
            enter(scan, pool);
        for (; scan->from < scan->to && scan->budget > 0; scan->budget--) {
            uint32_t index = scan->backwards ? --scan->to : scan->from++;
            scan->visit(scan, pool, index, ledger_word(&pool->ledger, index));
        }
        if (scan->from < scan->to)
            return false;
        if (!scan->is_past_slots) {
            enter_references(scan, pool);
            continue;
        }
        if (scan->leave)
            scan->leave(scan, pool);
        scan->entered = false;
        scan->position++;
    }
    return scan->position == scan->pool_count;
}

static void done(struct job *job)
{
    struct scan *scan = container_of(job, struct scan, job);
    struct scan held = *scan;
    scan->done(scan);
    scan_drop_pools(&held);
}

void scan_start(struct scan *scan, enum job_queue queue)
{
    scan->job = (struct job){.step = step, .done = done};
    scan->position = 0;
    scan->entered = false;
    job_submit(&scan->job, queue);
}
