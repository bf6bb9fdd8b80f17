#include "daemon/engine/sweep.h"

#include <stdlib.h>

#include "daemon/audit/leaks.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/ephemeral.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/repair.h"
#include "daemon/engine/scan.h"
#include "daemon/engine/sizing.h"
#include "daemon/model/publish.h"
#include "daemon/model/template.h"
#include "proto/base/bounds.h"
#include "proto/base/clock.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/guard.h"

#define RECORDS_PER_MS 400
#define LONGEST_PERIOD_MS 30000

struct gauge_check {
    uint64_t level; /* when the sweep began */
    uint32_t count;
};

struct sweep {
    struct scan scan;
    struct share_collector collector;
    uint64_t cost;
    uint64_t usage_level;
    bool has_skipped_poison;
    struct gauge_check *templates; /* by id; NULL unless the gauges are being corrected */
};

static struct sweep *sweep_of(struct scan *scan)
{
    return container_of(scan, struct sweep, scan);
}

static void enter(struct scan *scan, struct pool *pool)
{
    struct sweep *sweep = sweep_of(scan);
    pool->sweep.opens = pool->user_count ? 0 : pool->opens;
    sweep->cost = scan->to;
    pool->shares_are_suspect = false;
    if (!pool->gauges_are_suspect)
        return;
    sweep->templates = calloc(LIMIT_TEMPLATES + 1, sizeof *sweep->templates);
    pool->gauges_are_suspect = !sweep->templates;
    sweep->usage_level = atomic_load(&pool->ledger.header->usage.level);
    list_for_each(struct template, template, &templates, link)
        if (sweep->templates && template->pool == pool)
            sweep->templates[template->id].level =
                atomic_load(&pool->ledger.template_counters[template->id].usage.level);
}

static void visit(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    share_collector_see(&sweep_of(scan)->collector, pool, index, word);
    if (word_state(word) == SLOT_QUEUED) /* in case its channel has been scribbled on */
        channel_settle_slot(pool, index, word);
    assembly_collect(pool, index, word);
    if (!pool->settings.strict || ledger_is_reference(&pool->ledger, index))
        return;
    /* Skip this during a trim: reading a page that was just punched would commit it again. */
    sweep_of(scan)->has_skipped_poison |= pool->extent.resizing;
    if (word_state(word) != SLOT_FREE || pool->extent.resizing)
        return;
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    slot_sweep_poison(&daemon, index, word);
    scan->budget -= (int64_t)(pool->settings.slot_size / 64);
    sweep_of(scan)->cost += pool->settings.slot_size / 64;
}

static bool flag_overdue(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct sweep *sweep = sweep_of(scan);
    if (sweep->templates)
        sweep->templates[slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_TEMPLATE].count++;
    return !(word & FLAG_OVERDUE) && slot_is_overdue(pool, word, scan->age) &&
           ledger_swap(&pool->ledger, index, word, word | FLAG_OVERDUE);
}

static void correct(struct pool *pool, struct gauge *gauge, uint64_t level, uint32_t count)
{
    if (atomic_load(&gauge->level) == level)
        gauge_correct(gauge, level, count);
    else
        pool->gauges_are_suspect = true;
}

static void correct_gauges(const struct sweep *sweep, struct pool *pool)
{
    if (pool->is_counted)
        correct(pool, &pool->ledger.header->usage, sweep->usage_level, pool_in_use(pool));
    list_for_each(struct template, template, &templates, link) {
        const struct gauge_check *check = &sweep->templates[template->id];
        if (template->pool == pool)
            correct(pool, &pool->ledger.template_counters[template->id].usage, check->level,
                    check->count);
    }
}

/* Returns how many slots the pool's settings let it retain now. */
static uint64_t target_size(const struct pool *pool, int64_t now)
{
    const struct pool_settings *settings = &pool->settings;
    uint64_t in_use = pool_in_use(pool);
    uint64_t target = pool->extent.count;
    if (settings->max_idle != SETTING_UNLIMITED)
        target = at_most(target, in_use + settings->max_idle);
    if (settings->idle_timeout_ms &&
        now - pool->sweep.active_at >= (int64_t)settings->idle_timeout_ms)
        target = at_most(target, in_use + settings->min_idle);
    return at_most(target > settings->slots ? target : settings->slots, pool_ceiling(pool));
}

static int64_t period_of(const struct pool *pool, uint64_t cost)
{
    const struct pool_settings *settings = &pool->settings;
    bool has_surplus = pool->extent.count > settings->slots;
    uint64_t period = LONGEST_PERIOD_MS;
    if (settings->leak_after_ms)
        period = at_most(period, settings->leak_after_ms / 10);
    if (settings->strict || pool->gauges_are_suspect)
        period = at_most(period, 500);
    if (settings->idle_timeout_ms && has_surplus)
        period = at_most(period, settings->idle_timeout_ms / 4);
    if ((settings->max_idle != SETTING_UNLIMITED && has_surplus) || pool->shares_are_suspect ||
        pool->extent.count > pool_ceiling(pool) || (pool->ephemeral && !pool->user_count))
        period = 0;
    return (int64_t)(period > cost / RECORDS_PER_MS ? period : cost / RECORDS_PER_MS);
}

static void maintain(struct sweep *sweep, struct pool *pool)
{
    int64_t now = clock_ms();
    if (sweep->templates)
        correct_gauges(sweep, pool);
    if (pool->totals->acquires != pool->sweep.acquires) {
        pool->sweep.acquires = pool->totals->acquires;
        pool->sweep.active_at = now;
    }
    uint64_t target = target_size(pool, now);
    if (target < pool->extent.count && pool_in_use(pool) < pool->extent.count)
        sizing_trim_surplus(pool, (uint32_t)(pool->extent.count - target));
    if (pool->sweep.due)
        pool->sweep.due = now + period_of(pool, sweep->cost);
    if (!sweep->has_skipped_poison)
        ephemeral_remove_if_abandoned(pool);
}

static void done(struct scan *scan)
{
    struct sweep *sweep = sweep_of(scan);
    struct pool *pool = scan->pools[0];
    for (size_t i = 0; i < scan->tally.count; i++)
        leaks_record(EVENT_OVERDUE, &scan->tally.groups[i], "overdue");
    share_collector_finish(&sweep->collector, pool);
    pool->sweep.running = false;
    if (!pool->removed)
        maintain(sweep, pool);
    free(sweep->templates);
    free(sweep);
}

static void start(struct pool *pool)
{
    struct sweep *sweep = calloc(1, sizeof *sweep);
    if (!sweep || !scan_add(&sweep->scan, pool)) {
        free(sweep);
        return;
    }
    sweep->scan.enter = enter;
    sweep->scan.visit = visit;
    sweep->scan.select = flag_overdue;
    sweep->scan.done = done;
    sweep->scan.updates_counters = true;
    pool->sweep.running = true;
    pool->sweep.due = NEVER; /* unless pool_schedule_sweep() is called meanwhile */
    scan_start(&sweep->scan, JOBS_ORDINARY);
}

static bool needs_sweeps(const struct pool *pool)
{
    const struct pool_settings *settings = &pool->settings;
    bool trims = settings->idle_timeout_ms || settings->max_idle != SETTING_UNLIMITED;
    uint64_t minimum = settings->slots > settings->min_idle ? settings->slots : settings->min_idle;
    return pool->attachment_count || pool->shares_are_suspect || pool->sweep.due == 0 ||
           (pool->ephemeral && pool->opens) ||
           (sizing_can_trim(pool) && pool->extent.count > (trims ? minimum : pool_ceiling(pool)));
}

bool sweep_if_due(struct pool *pool, int64_t now)
{
    if (!needs_sweeps(pool))
        return pool->sweep.running;
    if (!pool->sweep.running && pool->sweep.due <= now)
        start(pool);
    return true;
}
