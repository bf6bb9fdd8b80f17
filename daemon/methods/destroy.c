/* Serves `destroy`, for one pool or all.
 *
 * A scan shows whether anything is in use. If not, the pools are closed to acquires and every slot
 * is swapped to ABSENT, which alone proves that no direct client slipped in. If one did, or when
 * draining, it starts again. It can be called off until the pools are removed. */
#include <stdlib.h>
#include <uv.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/audit/privacy.h"
#include "daemon/base/failure.h"
#include "daemon/engine/journals.h"
#include "daemon/engine/pool_lifecycle.h"
#include "daemon/engine/scan.h"
#include "daemon/engine/sizing.h"
#include "daemon/engine/wait_queue.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"

#define HOLDERS_TEXT_SIZE 800
#define DRAIN_RECHECK_MS 50

struct destruction {
    struct pending pending;
    struct scan targets; /* only holds the pools */
    struct scan scan;
    uv_timer_t timer;
    bool drains;
    bool forces;
    bool closed;
    int64_t deadline;
    size_t trimming;
    struct resize_request trims[];
};

static void scan_for_use(struct destruction *destruction);

static void on_timer_closed(uv_handle_t *handle)
{
    struct destruction *destruction = handle->data;
    scan_drop_pools(&destruction->targets);
    free(destruction);
}

static void set_closed(struct destruction *destruction, bool closed)
{
    if (destruction->closed == closed)
        return;
    destruction->closed = closed;
    for (size_t i = 0; i < destruction->targets.pool_count; i++) {
        struct pool *pool = destruction->targets.pools[i];
        if (pool->removed)
            continue;
        pool->closing = closed;
        pool_publish(pool);
        if (closed)
            wait_queue_fail_all(pool);
        else
            sizing_restore_minimum(pool);
    }
    clients_announce_catalog();
}

static void give_up(struct destruction *destruction, const struct failure *failure)
{
    set_closed(destruction, false);
    pending_fail(&destruction->pending, failure);
    uv_close((uv_handle_t *)&destruction->timer, on_timer_closed);
}

static void finish(struct destruction *destruction)
{
    struct writer reply;
    pending_begin_reply(&destruction->pending, &reply);
    put_array(&reply, "destroyed");
    for (size_t i = 0; i < destruction->targets.pool_count; i++) {
        struct pool *pool = destruction->targets.pools[i];
        put_text(&reply, NULL, pool->name);
        if (pool->removed)
            continue;
        const char *unforced = destruction->drains ? "after draining" : "at once";
        audit_admin(destruction->pending.client, pool, "destroy", "%s",
                    destruction->forces ? "by force" : unforced);
        pool_remove(pool);
    }
    put_end(&reply);
    pending_reply(&destruction->pending, &reply, NULL);
    uv_close((uv_handle_t *)&destruction->timer, on_timer_closed);
}

/* A pool's templates go with it, so none may be a part of one that stays. */
static int check_templates(const struct scan *targets, struct failure *failure)
{
    list_for_each(struct template, whole, &templates, link) {
        if (!whole->part_count || scan_has(targets, whole->pool))
            continue;
        for (size_t i = 0; i < whole->part_count; i++) {
            const struct template *part = template_part(whole, i);
            if (part && scan_has(targets, part->pool))
                return fail(failure, E_CONFLICT,
                            "template \"%s\" of pool \"%s\" is a part of \"%s\" in pool \"%s\"; "
                            "remove that template first",
                            part->name, part->pool->name, whole->name, whole->pool->name);
        }
    }
    return 0;
}

/* Gives up, and returns true, if the call was cancelled or no waiting would help it. */
static bool give_up_if_hopeless(struct destruction *destruction)
{
    const struct pending *pending = &destruction->pending;
    struct failure failure = {0};
    if (pending->is_cancelled || (destruction->drains && !pending->client->connection))
        fail(&failure, E_INTERRUPTED, "the destroy was called off");
    else
        check_templates(&destruction->targets, &failure);
    if (failure.code)
        give_up(destruction, &failure);
    return failure.code;
}

/* If a scan or a trim is under way, it notices the cancellation when it ends. */
static void abandon(struct pending *pending)
{
    struct destruction *destruction = container_of(pending, struct destruction, pending);
    if (uv_is_active((uv_handle_t *)&destruction->timer))
        give_up_if_hopeless(destruction);
}

static void on_timer(uv_timer_t *timer)
{
    scan_for_use(timer->data);
}

static void wait_or_give_up(struct destruction *destruction, const struct failure *failure)
{
    if (!destruction->drains || clock_ms() >= destruction->deadline) {
        give_up(destruction, failure);
        return;
    }
    set_closed(destruction, true);
    uv_timer_start(&destruction->timer, on_timer, DRAIN_RECHECK_MS, 0);
}

static void end_trim(struct destruction *destruction)
{
    assert(destruction->trimming > 0);
    if (--destruction->trimming || give_up_if_hopeless(destruction))
        return;
    for (size_t i = 0; i < destruction->targets.pool_count; i++) {
        const struct pool *pool = destruction->targets.pools[i];
        struct failure failure;
        if (pool->extent.count && !pool->removed) {
            fail(&failure, E_BUSY, "slots of pool \"%s\" are in use, or its ledger is damaged",
                 pool->name);
            wait_or_give_up(destruction, &failure);
            return;
        }
    }
    finish(destruction);
}

static void on_trimmed(struct resize_request *trim, struct pool *pool,
                       const struct failure *failure)
{
    (void)pool;
    (void)failure;
    end_trim(trim->data);
}

static void trim_to_nothing(struct destruction *destruction)
{
    set_closed(destruction, true);
    destruction->trimming = destruction->targets.pool_count + 1;
    for (size_t i = 0; i < destruction->targets.pool_count; i++) {
        destruction->trims[i] = (struct resize_request){
            .kind = RESIZE_TRIM_TO, .done = on_trimmed, .data = destruction};
        sizing_request(destruction->targets.pools[i], &destruction->trims[i]);
    }
    end_trim(destruction);
}

static int check_unpinned(const struct pool *pool, const struct client *viewer,
                          struct failure *failure)
{
    char who[CLIENT_TEXT_SIZE];
    list_for_each(struct attachment, attachment, &pool->attachments, in_pool)
        if (attachment->pinned)
            return fail(failure, E_BUSY, "pool \"%s\" is pinned by %s", pool->name,
                        privacy_client_text(attachment->client, viewer, who));
    return 0;
}

static void on_scanned(struct scan *scan)
{
    struct destruction *destruction = container_of(scan, struct destruction, scan);
    struct failure failure = {0};
    char holders[HOLDERS_TEXT_SIZE];
    if (scan->tally.count)
        fail(&failure, E_BUSY, "slots are in use: %s",
             holders_text(&scan->tally, destruction->pending.client, holders, sizeof holders));
    for (size_t i = 0; i < destruction->targets.pool_count && !failure.code; i++)
        check_unpinned(destruction->targets.pools[i], destruction->pending.client, &failure);
    if (give_up_if_hopeless(destruction))
        return;
    if (failure.code)
        wait_or_give_up(destruction, &failure);
    else
        trim_to_nothing(destruction);
}

static void scan_for_use(struct destruction *destruction)
{
    struct scan *scan = &destruction->scan;
    struct failure failure;
    *scan = (struct scan){.selects_all = true, .done = on_scanned, .updates_counters = true};
    for (size_t i = 0; i < destruction->targets.pool_count; i++) {
        if (!scan_add(scan, destruction->targets.pools[i])) {
            scan_drop_pools(scan);
            fail_no_memory(&failure);
            give_up(destruction, &failure);
            return;
        }
    }
    scan_start(scan, JOBS_ORDINARY);
}

/* Trusts nothing in the ledgers: if a pool has no attachment, nobody can be touching its slots. */
static void force(struct destruction *destruction)
{
    struct failure failure;
    char who[CLIENT_TEXT_SIZE];
    for (size_t i = 0; i < destruction->targets.pool_count; i++) {
        const struct pool *pool = destruction->targets.pools[i];
        list_for_each(struct attachment, attachment, &pool->attachments, in_pool) {
            fail(&failure, E_BUSY, "pool \"%s\" is open in %s", pool->name,
                 privacy_client_text(attachment->client, destruction->pending.client, who));
            give_up(destruction, &failure);
            return;
        }
    }
    if (give_up_if_hopeless(destruction))
        return;
    finish(destruction);
    list_for_each(struct pool, pool, &live_pools, link)
        pool_schedule_sweep(pool); /* to free the parts of destroyed assemblies */
}

static int choose_targets(struct call *call, struct scan *targets)
{
    bool all = get_bool(call->args, "all");
    struct pool *pool = all ? NULL : argument_pool(call, call->args);
    if (all && get_object(call->args, "pool"))
        return fail(call->failure, E_INVALID, "give \"pool\" or \"all\", not both");
    if (call->failure->code)
        return call->failure->code;
    if ((!pool || pool->creator != call->client->uid) &&
        client_check_admin(call->client, "destroy", call->failure))
        return call->failure->code;
    struct intent *intent = call_begin_intent(call, 0);
    if (!intent)
        return call->failure->code;
    if (!intent->value) /* a repeated request spares the pools that have been created since */
        intent->value = totals->pool_serial + 1;
    if (pool && pool->serial < intent->value && !scan_add(targets, pool))
        return fail_no_memory(call->failure);
    list_for_each(struct pool, each, &live_pools, link)
        if (all && each->serial < intent->value && !scan_add(targets, each))
            return fail_no_memory(call->failure);
    journals_collect_all();
    for (size_t i = 0; i < targets->pool_count; i++)
        if (targets->pools[i]->closing)
            return fail(call->failure, E_BUSY, "pool \"%s\" is being destroyed already",
                        targets->pools[i]->name);
    return 0;
}

int method_destroy(struct call *call)
{
    bool drains = get_bool(call->args, "drain"), forces = get_bool(call->args, "force");
    int64_t timeout_ms = get_int(call->args, "timeout_ms", -1, LIMIT_DURATION_MS, -1);
    struct scan targets = {0};
    struct destruction *destruction = NULL;
    if (drains && forces)
        return fail(call->failure, E_INVALID, "give \"drain\" or \"force\", not both");
    if (choose_targets(call, &targets) == 0)
        destruction = pending_new(
            call, sizeof *destruction + targets.pool_count * sizeof *destruction->trims, abandon);
    if (!destruction) {
        scan_drop_pools(&targets);
        return call->failure->code;
    }
    destruction->targets = targets;
    destruction->drains = drains;
    destruction->forces = forces;
    destruction->deadline = deadline_after(timeout_ms);
    uv_timer_init(uv_default_loop(), &destruction->timer);
    destruction->timer.data = destruction;
    if (forces)
        force(destruction);
    else
        scan_for_use(destruction);
    return DEFERRED;
}
