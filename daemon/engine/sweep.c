#include "daemon/engine/sweep.h"

#include <stdlib.h>

#include "daemon/audit/audit.h"
#include "daemon/audit/leaks.h"
#include "daemon/engine/broken_assembly.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/counting_scan.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/resize.h"
#include "daemon/engine/share_collector.h"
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
    struct census census;
    struct collector collector;
    uint64_t cost;
    uint64_t usage_level;
    bool has_skipped_poison;
    struct gauge_check *templates; /* by id; NULL unless the gauges are being corrected */
};

static struct sweep *sweep_of(struct census *census)
{
    return container_of(census, struct sweep, census);
}

static void enter(struct census *census, struct pool *pool)
{
    struct sweep *sweep = sweep_of(census);
    pool->upkeep.joins = pool->member_count ? 0 : pool->joins;
    sweep->cost = census->scan.to;
    pool->shares_are_suspect = false;
    if (!pool->gauges_are_suspect)
        return;
    sweep->templates = calloc(LIMIT_TEMPLATES + 1, sizeof *sweep->templates);
    pool->gauges_are_suspect = !sweep->templates;
    sweep->usage_level = atomic_load(&pool->ledger.header->usage.level);
    list_for_each(struct template, template, &templates, link)
        if (sweep->templates && template->pool == pool)
            sweep->templates[template->id].level =
                atomic_load(&pool->ledger.tallies[template->id].usage.level);
}

static void look(struct census *census, struct pool *pool, uint32_t index, uint64_t word)
{
    collector_see(&sweep_of(census)->collector, pool, index, word);
    if (word_state(word) == SLOT_QUEUED) /* in case its channel has been scribbled on */
        channel_settle_slot(pool, index, word);
    assembly_collect(pool, index, word);
    if (!pool->settings.strict || ledger_is_reference(&pool->ledger, index))
        return;
    /* Not during a trim: reading a page that it has just punched would commit it again. */
    sweep_of(census)->has_skipped_poison |= pool->extent.resizing;
    if (word_state(word) != SLOT_FREE || pool->extent.resizing)
        return;
    struct party daemon = pool_party(pool, NULL, 0);
    slot_sweep_poison(&daemon, index, word);
    census->scan.budget -= (int64_t)(pool->settings.slot_size / 64);
    sweep_of(census)->cost += pool->settings.slot_size / 64;
}

static bool flag_overdue(struct census *census, struct pool *pool, uint32_t index, uint64_t word,
                         uint32_t age)
{
    struct sweep *sweep = sweep_of(census);
    if (sweep->templates)
        sweep->templates[slot_note(&pool->ledger, index, word) & NOTE_TEMPLATE].count++;
    return !(word & FLAG_OVERDUE) && slot_is_overdue(pool, word, age) &&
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
            correct(pool, &pool->ledger.tallies[template->id].usage, check->level, check->count);
    }
}

/* How many slots the pool's settings let it keep now. */
static uint64_t slots_to_keep(const struct pool *pool, int64_t now)
{
    const struct pool_settings *settings = &pool->settings;
    uint64_t in_use = pool_in_use(pool);
    uint64_t keep = pool->extent.count;
    if (settings->max_idle != SETTING_UNLIMITED)
        keep = at_most(keep, in_use + settings->max_idle);
    if (settings->idle_timeout_ms &&
        now - pool->upkeep.active_at >= (int64_t)settings->idle_timeout_ms)
        keep = at_most(keep, in_use + settings->min_idle);
    return at_most(keep > settings->slots ? keep : settings->slots, pool_ceiling(pool));
}

static int64_t period_of(const struct pool *pool, uint64_t cost)
{
    const struct pool_settings *settings = &pool->settings;
    bool has_surplus = pool->extent.count > settings->slots;
    uint64_t period = LONGEST_PERIOD_MS;
    if (settings->leak_after_ms)
        period = at_most(period, settings->leak_after_ms / 10);
    if (settings->strict || pool->gauges_are_suspect ||
        (pool->extent.trims && (settings->prefault || settings->lock)))
        period = at_most(period, 500);
    if (settings->idle_timeout_ms && has_surplus)
        period = at_most(period, settings->idle_timeout_ms / 4);
    if ((settings->max_idle != SETTING_UNLIMITED && has_surplus) || pool->shares_are_suspect ||
        pool->extent.count > pool_ceiling(pool) || (pool->ephemeral && !pool->member_count))
        period = 0;
    return (int64_t)(period > cost / RECORDS_PER_MS ? period : cost / RECORDS_PER_MS);
}

static bool is_abandoned(const struct pool *pool)
{
    return pool->ephemeral && !pool->closing && pool->joins && pool->upkeep.joins == pool->joins &&
           !pool->member_count && !pool_in_use(pool);
}

static void maintain(struct sweep *sweep, struct pool *pool)
{
    int64_t now = clock_ms();
    if (sweep->templates)
        correct_gauges(sweep, pool);
    if (pool->totals->acquires != pool->upkeep.acquires) {
        pool->upkeep.acquires = pool->totals->acquires;
        pool->upkeep.active_at = now;
    }
    uint64_t keep = slots_to_keep(pool, now);
    if (keep < pool->extent.count && pool_in_use(pool) < pool->extent.count)
        sizing_trim_surplus(pool, (uint32_t)(pool->extent.count - keep));
    else if (resize_has_strays(pool))
        sizing_trim_surplus(pool, 0);
    if (pool->upkeep.due)
        pool->upkeep.due = now + period_of(pool, sweep->cost);
    if (is_abandoned(pool) && !sweep->has_skipped_poison) {
        audit_admin(NULL, pool, "destroy", "the ephemeral pool's last user has gone");
        pool_remove(pool);
    }
}

static void done(struct census *census)
{
    struct sweep *sweep = sweep_of(census);
    struct pool *pool = census->scan.pools[0];
    for (size_t i = 0; i < census->tally.count; i++)
        leaks_record_overdue(&census->tally.groups[i]);
    collector_finish(&sweep->collector, pool);
    pool->upkeep.running = false;
    if (!pool->removed)
        maintain(sweep, pool);
    census_free(census);
    free(sweep->templates);
    free(sweep);
}

static void start(struct pool *pool)
{
    struct sweep *sweep = calloc(1, sizeof *sweep);
    if (!sweep || !scan_add(&sweep->census.scan, pool)) {
        free(sweep);
        return;
    }
    sweep->census.enter = enter;
    sweep->census.look = look;
    sweep->census.select = flag_overdue;
    sweep->census.done = done;
    sweep->census.updates_counters = true;
    pool->upkeep.running = true;
    pool->upkeep.due = NEVER; /* unless sweep_soon() is called meanwhile */
    census_start(&sweep->census, JOBS_ORDINARY);
}

static bool needs_sweeps(const struct pool *pool)
{
    const struct pool_settings *settings = &pool->settings;
    bool trims = settings->idle_timeout_ms || settings->max_idle != SETTING_UNLIMITED;
    uint64_t floor = settings->slots > settings->min_idle ? settings->slots : settings->min_idle;
    return pool->member_count || pool->shares_are_suspect || pool->upkeep.due == 0 ||
           (pool->ephemeral && pool->joins) ||
           (sizing_can_trim(pool) && pool->extent.count > (trims ? floor : pool_ceiling(pool)));
}

bool sweep_if_due(struct pool *pool, int64_t now)
{
    if (!needs_sweeps(pool))
        return pool->upkeep.running;
    if (!pool->upkeep.running && pool->upkeep.due <= now)
        start(pool);
    return true;
}
