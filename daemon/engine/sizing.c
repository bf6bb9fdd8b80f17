#include "daemon/engine/sizing.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/base/log.h"
#include "daemon/config/live.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/resize.h"
#include "daemon/model/channel.h"
#include "daemon/model/publish.h"
#include "proto/base/bounds.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

#define RETRY_AFTER_FAILURE_MS 100

static uint64_t attempt = 1;
static unsigned trims_for_others; /* trims that are under way for another pool's sake */

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static uint64_t budget_spent(void)
{
    return pools_committed_bytes() + channels_total_bytes();
}

static uint64_t budget_left(void)
{
    uint64_t budget = live_config()->memory_budget;
    return budget > budget_spent() ? budget - budget_spent() : 0;
}

/* Returns by how much the pools would be over the budget with `count` more slots in this one. */
static uint64_t bytes_lacking(const struct pool *pool, uint64_t count)
{
    uint64_t total = budget_spent(), budget = live_config()->memory_budget;
    uint64_t more = resize_cost(pool, (uint32_t)count, UINT64_MAX).bytes;
    return more && total + more > budget ? total + more - budget : 0;
}

void sizing_new_attempt(void)
{
    attempt++;
}

bool sizing_can_trim(const struct pool *pool)
{
    return !pool->pins && !pool->slots.huge;
}

static struct resize_request *running_request(struct pool *pool)
{
    struct resize_request *request =
        list_first(struct resize_request, &pool->sizing.requests, link);
    return request && request->started ? request : NULL;
}

static void on_grown(struct pool *pool, uint32_t changed, const struct failure *failure)
{
    struct sizing *sizing = &pool->sizing;
    if (failure && !sizing->failure && !pool->starting)
        log_line("pool \"%s\" cannot grow: %s", pool->name, failure->message);
    free(sizing->failure);
    sizing->failure = failure ? malloc(sizeof *failure) : NULL;
    if (sizing->failure)
        *sizing->failure = *failure;
    sizing->failed_at = failure ? clock_ms() : 0;

    if (running_request(pool))
        running_request(pool)->changed += changed;
    else if (changed)
        pool->totals->growths++;
    pool->sweep.active_at = clock_ms();
    pool_schedule_sweep(pool);
    pool_schedule(pool);
    pools_schedule_for_budget(); /* for pools that could not trim this one meanwhile */
}

static void on_trimmed(struct pool *pool, uint32_t changed, const struct failure *failure)
{
    (void)failure;
    if (running_request(pool))
        running_request(pool)->changed += changed;
    pools_schedule_for_budget(); /* first, so that those who wait for the memory get it */
    pool_schedule(pool);
}

static void on_trimmed_for_other(struct pool *pool, uint32_t changed, const struct failure *failure)
{
    assert(trims_for_others > 0);
    trims_for_others--;
    if (!changed)
        pool->sizing.had_no_idle_in = attempt;
    on_trimmed(pool, 0, failure);
}

/* Returns how many idle slots the pool could give to another, counting up to `enough`. */
static uint32_t slots_to_give(struct pool *pool, const struct pool *requester, uint64_t enough)
{
    /* Of two pools with waiters the older goes first, or each could sit on what the other needs. */
    bool has_priority =
        pool->queue.length && !(requester && requester->queue.length &&
                                requester->queue.arrival_number < pool->queue.arrival_number);
    if (!sizing_can_trim(pool) || has_priority || pool->sizing.had_no_idle_in == attempt ||
        pool->extent.count <= pool->settings.slots)
        return 0;
    return pool_count_free(pool, at_most(enough, pool->extent.count - pool->settings.slots));
}

/* Trims other pools by about `bytes`. Returns true if memory may be about to come back. */
static bool trim_other_pools(const struct pool *requester, uint64_t bytes)
{
    struct failure failure;
    bool one_is_busy = false;
    list_for_each(struct pool, pool, &live_pools, link) {
        one_is_busy |= pool != requester && pool->extent.resizing;
        if (pool == requester || pool->extent.resizing || !list_is_empty(&pool->sizing.requests))
            continue;
        uint64_t stride = pool->settings.stride;
        uint64_t slots = round_up(round_up(bytes, pool->slots.page), stride) / stride;
        uint32_t count = slots_to_give(pool, requester, round_up(slots, pool->settings.grow_by));
        if (!count || resize_trim(pool, count, TRIM_WHOLE_PAGES, on_trimmed_for_other, &failure))
            continue;
        trims_for_others++;
        bytes -= at_most(bytes, count * stride);
        if (!bytes)
            break;
    }
    return trims_for_others || one_is_busy;
}

static bool at_ceiling(const struct pool *pool, uint64_t need, struct growth_obstacle *obstacle)
{
    if (pool->extent.count + need <= pool_ceiling(pool))
        return false;
    obstacle->limit = "max_slots";
    snprintf(obstacle->cause, sizeof obstacle->cause,
             "it has %" PRIu32 " slots, and %s is %" PRIu32, pool->extent.count,
             pool->settings.max_slots > pool->settings.reserve ? "its reserve" : "max_slots",
             pool_ceiling(pool));
    return true;
}

static bool failed_within(const struct pool *pool, int64_t milliseconds,
                          struct growth_obstacle *obstacle)
{
    const struct sizing *sizing = &pool->sizing;
    if (!sizing->failed_at || clock_ms() - sizing->failed_at >= milliseconds)
        return false;
    obstacle->limit = "memory";
    snprintf(obstacle->cause, sizeof obstacle->cause, "%s",
             sizing->failure ? sizing->failure->message : NO_MEMORY_TEXT);
    return true;
}

static void describe_budget(const struct pool *pool, uint64_t need,
                            struct growth_obstacle *obstacle)
{
    char sizes[3][TEXT_BYTES_SIZE];
    obstacle->limit = "memory_budget";
    snprintf(obstacle->cause, sizeof obstacle->cause,
             "growing needs %s, but the pools%s have %s of a memory_budget of %s",
             text_bytes(sizes[0], need * pool->settings.stride),
             channels_total_bytes() ? " and channels" : "", text_bytes(sizes[1], budget_spent()),
             text_bytes(sizes[2], live_config()->memory_budget));
}

/* Returns true if the pools other than this one, which may be NULL, could give up so many bytes. */
static bool others_can_give(const struct pool *pool, uint64_t lacking)
{
    list_for_each(struct pool, other, &live_pools, link) {
        uint64_t stride = other->settings.stride;
        if (!lacking)
            break;
        if (other != pool)
            lacking -=
                at_most(lacking, round_up(stride * slots_to_give(other, pool, lacking / stride + 1),
                                          other->slots.page));
    }
    return !lacking;
}

bool sizing_can_afford(const struct pool *pool, uint64_t need)
{
    return others_can_give(pool, bytes_lacking(pool, need));
}

int sizing_check_new_channel(uint64_t bytes, struct failure *failure)
{
    char sizes[3][TEXT_BYTES_SIZE];
    uint64_t total = budget_spent() + bytes, budget = live_config()->memory_budget;
    sizing_new_attempt();
    if (total <= budget || others_can_give(NULL, total - budget))
        return 0;
    return fail(failure, E_LIMIT,
                "the channel needs %s, but the pools and channels have %s of a memory_budget of %s",
                text_bytes(sizes[0], bytes), text_bytes(sizes[1], budget_spent()),
                text_bytes(sizes[2], budget));
}

void sizing_enforce_budget(void)
{
    uint64_t budget = live_config()->memory_budget;
    sizing_new_attempt(); /* a pool that had nothing to give may have something now */
    if (budget_spent() > budget && !trims_for_others)
        trim_other_pools(NULL, budget_spent() - budget);
}

bool sizing_is_blocked(struct pool *pool, uint64_t need, struct growth_obstacle *obstacle)
{
    if (at_ceiling(pool, need, obstacle) || failed_within(pool, NEVER, obstacle))
        return true;
    describe_budget(pool, need, obstacle);
    return !sizing_can_afford(pool, need);
}

/* Adds `count` slots, or at least `need`. Other pools are trimmed only if the caller `waits`. */
static bool grow_between(struct pool *pool, uint64_t need, uint64_t count, bool waits,
                         struct growth_obstacle *obstacle)
{
    struct failure failure;
    if (pool->extent.resizing)
        return true;
    pool->sizing.awaits_budget = false;
    if (at_ceiling(pool, need, obstacle) || failed_within(pool, RETRY_AFTER_FAILURE_MS, obstacle))
        return false;
    count = at_most(count, pool_ceiling(pool) - pool->extent.count);

    struct growth affordable = resize_cost(pool, (uint32_t)count, budget_left());
    if (affordable.slots < need) {
        uint64_t lacking = bytes_lacking(pool, count);
        pool->sizing.awaits_budget =
            waits && (trims_for_others ||
                      (sizing_can_afford(pool, need) && trim_other_pools(pool, lacking)));
        describe_budget(pool, need, obstacle);
        return pool->sizing.awaits_budget;
    }
    if (resize_grow(pool, affordable, on_grown, &failure) == 0)
        return true;
    pool->sizing.failed_at = clock_ms();
    return !failed_within(pool, NEVER, obstacle);
}

bool sizing_grow(struct pool *pool, uint64_t need, uint64_t preferred,
                 struct growth_obstacle *obstacle)
{
    uint64_t count = round_up(preferred > need ? preferred : need, pool->settings.grow_by);
    return grow_between(pool, need, count, true, obstacle);
}

static void spare_next_slot(struct pool *pool)
{
    uint32_t index = pool->extent.dense; /* where a growth begins */
    bool is_new = index >= pool->extent.high;
    pool->sizing.spared = (struct spared_slot){
        .is_active = true,
        .index = index,
        .generation = is_new ? 0 : word_generation(ledger_word(&pool->ledger, index)),
        .acquires = pool->totals->acquires};
}

/* The count of acquires may have been stale when the slot was spared, so check its word too. */
static bool is_still_spared(struct pool *pool)
{
    struct spared_slot *spared = &pool->sizing.spared;
    uint64_t word =
        spared->index < pool->extent.high ? ledger_word(&pool->ledger, spared->index) : 0;
    bool is_untouched =
        word_state(word) == SLOT_FREE && word_generation(word) == spared->generation;
    spared->is_active &=
        pool->attachment_count && (is_untouched || spared->acquires == pool->totals->acquires);
    spared->acquires = pool->totals->acquires;
    return spared->is_active;
}

void sizing_grow_ahead(struct pool *pool)
{
    struct growth_obstacle obstacle;
    _Atomic uint32_t *wanted = &pool->ledger.header->grow_wanted;
    uint64_t min_idle = pool->settings.min_idle;
    if (pool->extent.resizing || pool->closing || pool->starting || pool->queue.length)
        return;
    if (atomic_load(wanted)) {
        spare_next_slot(pool);
        if (!pool->sizing.awaits_budget)
            sizing_new_attempt();
        if (!pool_count_free(pool, 1))
            sizing_grow(pool, 1, 1, &obstacle);
        else
            pool->sizing.awaits_budget = false;
        if (!pool->sizing.awaits_budget)
            atomic_store(wanted, 0);
    }
    if (!min_idle || pool->extent.resizing || pool->sizing.awaits_budget ||
        pool->extent.count >= pool_ceiling(pool))
        return;
    uint64_t idle = pool_count_free(pool, min_idle);
    if (idle < min_idle) {
        uint64_t count = round_up(min_idle - idle, pool->settings.grow_by);
        grow_between(pool, 1, at_most(count, pool->settings.max_idle - idle), false, &obstacle);
    }
}

void sizing_trim_surplus(struct pool *pool, uint32_t count)
{
    struct failure failure;
    bool takes_all = count + pool_in_use(pool) >= pool->extent.count;
    if (takes_all && pool->extent.count - count < pool_ceiling(pool) && is_still_spared(pool) &&
        --count == 0)
        return;
    if (sizing_can_trim(pool) && !pool->extent.resizing && !pool->queue.length &&
        list_is_empty(&pool->sizing.requests))
        resize_trim(pool, count, 0, on_trimmed, &failure);
}

bool sizing_give_back_strays(struct pool *pool)
{
    struct failure failure;
    return !pool->extent.resizing && !pool->starting && list_is_empty(&pool->sizing.requests) &&
           resize_trim(pool, 0, 0, on_trimmed, &failure) == 0;
}

/* These two return true while the request is under way, or false with the outcome in `failure`. */

static bool run_growth(struct pool *pool, struct resize_request *request, struct failure *failure)
{
    struct growth_obstacle obstacle;
    uint32_t target = request->kind == RESIZE_FILL_GAPS ? pool->extent.end : request->slots;
    if (pool->extent.count >= target)
        return false;
    uint32_t need = target - pool->extent.count;
    if (grow_between(pool, need, need, true, &obstacle))
        return true;
    fail(failure, E_EXHAUSTED, "pool \"%s\" cannot have %" PRIu32 " slots: %s", pool->name, target,
         obstacle.cause);
    return false;
}

static bool run_trim(struct pool *pool, struct resize_request *request, struct failure *failure)
{
    uint32_t count = pool->extent.count;
    if (request->kind == RESIZE_TRIM_TO)
        count -= (uint32_t)at_most(request->slots, count);
    else
        count = (uint32_t)at_most(request->slots, count);
    if (request->started || !count)
        return false;
    if (pool->pins)
        fail(failure, E_BUSY, "pool \"%s\" is pinned by %u of its clients", pool->name, pool->pins);
    else if (pool->slots.huge && !pool->closing)
        fail(failure, E_INVALID, "pool \"%s\" has huge pages, which are never given back",
             pool->name);
    return !failure->code &&
           resize_trim(pool, count, request->trim_flags, on_trimmed, failure) == 0;
}

void sizing_run_requests(struct pool *pool)
{
    struct resize_request *request;
    while (!pool->extent.resizing &&
           (request = list_first(struct resize_request, &pool->sizing.requests, link))) {
        struct failure failure = {0};
        bool grows = request->kind == RESIZE_GROW_TO || request->kind == RESIZE_FILL_GAPS;
        if (grows && !request->started)
            pool->sizing.failed_at = 0;
        bool is_under_way;
        if (grows)
            is_under_way = run_growth(pool, request, &failure);
        else
            is_under_way = run_trim(pool, request, &failure);
        if (is_under_way) {
            request->started = true;
            return;
        }
        list_remove(&request->link);
        request->done(request, pool, failure.code ? &failure : NULL);
    }
}

void sizing_request(struct pool *pool, struct resize_request *request)
{
    request->started = false;
    request->changed = 0;
    list_append(&pool->sizing.requests, &request->link);
    sizing_new_attempt();
    if (pool->removed)
        sizing_cancel_requests(pool);
    pool_schedule(pool);
}

void sizing_cancel_requests(struct pool *pool)
{
    struct failure failure;
    struct resize_request *request;
    fail(&failure, E_NOT_FOUND, "pool \"%s\" has been destroyed", pool->name);
    while ((request = list_first(struct resize_request, &pool->sizing.requests, link))) {
        list_remove(&request->link);
        request->done(request, pool, &failure);
    }
}

static void on_minimum_restored(struct resize_request *request, struct pool *pool,
                                const struct failure *failure)
{
    (void)pool;
    if (failure)
        log_line("%s", failure->message);
    free(request);
}

void sizing_restore_minimum(struct pool *pool)
{
    if (pool->extent.count >= pool->settings.slots)
        return;
    struct resize_request *request = malloc(sizeof *request);
    if (!request)
        return;
    *request = (struct resize_request){.kind = RESIZE_GROW_TO,
                                       .slots = (uint32_t)pool->settings.slots,
                                       .done = on_minimum_restored};
    sizing_request(pool, request);
}
