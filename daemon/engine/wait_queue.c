#include "daemon/engine/wait_queue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/engine/exhaustion.h"
#include "daemon/engine/lossy.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/sizing.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/ledger/wake.h"

static void enqueue(struct waiter *waiter, struct pool *pool)
{
    assert(!waiter->queued_at);
    struct wait_queue *queue = &pool->queue;
    waiter->queued_at = pool;
    list_append(&queue->waiters, &waiter->in_queue);
    if (queue->length++ == 0)
        queue->arrival_number = waiter->arrival_number;
    queue->demand += waiter_need(waiter, pool);
    if (waiter->deadline < queue->deadline)
        queue->deadline = waiter->deadline;
    pool_schedule(pool);
}

static void dequeue(struct waiter *waiter)
{
    struct pool *pool = waiter->queued_at;
    if (!pool)
        return;
    assert(pool->queue.length > 0 && pool->queue.demand >= waiter_need(waiter, pool));
    list_remove(&waiter->in_queue);
    pool->queue.length--;
    pool->queue.demand -= waiter_need(waiter, pool);
    waiter->queued_at = NULL;
    if (pool->queue.length)
        pool_schedule(pool);
}

/* Dequeues the waiter, and ends its hold on its attachments, which may close once it is granted. */
static void settle(struct waiter *waiter, size_t admitted, bool granted)
{
    if (waiter->queued_at && !waiter->growth_only)
        ledger_count_wait(&waiter->queued_at->ledger, clock_ns(CLOCK_MONOTONIC) - waiter->since);
    dequeue(waiter);
    for (size_t i = 0; i < waiter->demand_count; i++) {
        struct attachment *attachment = waiter->demands[i].attachment;
        assert(attachment->waits > 0);
        attachment->waits--;
        if (i < admitted && !attachment->direct)
            quota_settle(&attachment->quota, waiter->demands[i].count, granted);
    }
}

static void refuse_admitted(struct waiter *waiter, size_t admitted, const struct failure *failure)
{
    settle(waiter, admitted, false);
    pending_fail(&waiter->pending, failure);
    waiter_free(waiter);
}

static void refuse(struct waiter *waiter, const struct failure *failure)
{
    refuse_admitted(waiter, waiter->demand_count, failure);
}

static void record_failure(const struct waiter *waiter, struct pool *pool, bool is_over_quota)
{
    const struct template *template = waiter->demands[0].template;
    if (waiter->growth_only)
        return;
    exhaustion_record(pool, waiter->pending.client, waiter->site,
                      (struct shortage){waiter_need(waiter, pool), is_over_quota}, 1, NULL);
    if (template)
        atomic_fetch_add(&template->pool->ledger.template_counters[template->id].failures, 1);
}

static void refuse_exhausted(struct waiter *waiter, struct pool *pool, const char *cause)
{
    struct failure failure;
    uint32_t need = waiter_need(waiter, pool);
    record_failure(waiter, pool, false);
    fail(&failure, E_EXHAUSTED, "pool \"%s\" has no room for %" PRIu32 " more: %s", pool->name,
         need, cause);
    refuse(waiter, &failure);
}

static void refuse_closed(struct waiter *waiter, const struct pool *pool)
{
    struct failure failure;
    fail(&failure, E_NOT_FOUND, "pool \"%s\" %s destroyed", pool->name,
         pool->removed ? "has been" : "is being");
    refuse(waiter, &failure);
}

static void interrupt(struct pending *pending)
{
    struct waiter *waiter = container_of(pending, struct waiter, pending);
    struct failure failure;
    fail(&failure, E_INTERRUPTED, "the request was cancelled");
    if (waiter->queued_at)
        refuse(waiter, &failure);
}

struct waiter *waiter_new(struct call *call, const struct demand *demands, size_t count)
{
    if (!call_begin_intent(call, 0))
        return NULL;
    struct waiter *waiter = pending_new(call, sizeof *waiter + count * sizeof *demands, interrupt);
    if (!waiter)
        return NULL;
    waiter->request_key = client_new_request_key(call->client, call->id);

    waiter->demand_count = count;
    for (size_t i = 0; i < count; i++) {
        waiter->demands[i] = demands[i];
        template_ref(demands[i].template);
        demands[i].attachment->waits++;
    }
    return waiter;
}

/* Grants or refuses the waiter and returns NULL, or returns the pool that it has to wait for. */
static struct pool *attempt(struct waiter *waiter)
{
    for (size_t i = 0; i < waiter->demand_count; i++) {
        struct pool *pool = waiter->demands[i].attachment->pool;
        if (pool->closing) {
            refuse_closed(waiter, pool);
            return NULL;
        }
    }
    struct pool *lacking = grant_take(waiter);
    if (!lacking) {
        settle(waiter, waiter->demand_count, true);
        grant_deliver(waiter);
    }
    return lacking;
}

static bool admit(struct waiter *waiter)
{
    struct failure failure;
    uint32_t need = waiter_need(waiter, NULL);
    waiter->handles = calloc(need ? need : 1, sizeof *waiter->handles);
    if (!waiter->handles) {
        fail_no_memory(&failure);
        refuse_admitted(waiter, 0, &failure);
        return false;
    }
    for (size_t i = 0; i < waiter->demand_count; i++) {
        struct attachment *attachment = waiter->demands[i].attachment;
        const struct pool *pool = attachment->pool;
        if (attachment->direct || quota_admit(&attachment->quota, &pool->ledger,
                                              attachment->client->owner, waiter->demands[i].count))
            continue;
        record_failure(waiter, attachment->pool, true);
        fail(&failure, E_QUOTA,
             "this client holds %" PRIu32 " slots of pool \"%s\", whose per_client_max is %" PRIu64,
             attachment->quota.held, pool->name, pool->settings.per_client_max);
        refuse_admitted(waiter, i, &failure);
        return false;
    }
    return true;
}

void wait_queue_submit(struct waiter *waiter)
{
    if (!admit(waiter))
        return;
    struct pool *lacking = NULL;
    for (size_t i = 0; i < waiter->demand_count; i++) {
        struct pool *pool = waiter->demands[i].attachment->pool;
        uint32_t need = waiter_need(waiter, pool);
        if (need > pool_ceiling(pool) && need > pool->extent.count && !pool->closing) {
            refuse_exhausted(waiter, pool, "that is more than its max_slots");
            return;
        }
        if (pool->queue.length && !lacking)
            lacking = pool;
    }
    if (!lacking && !(lacking = attempt(waiter)))
        return;

    if (waiter->no_growth) {
        if (atomic_load(&lacking->ledger.header->can_grow) == CAN_GROW)
            atomic_store(&lacking->ledger.header->grow_wanted, 1);
        pool_schedule(lacking);
        for (int drops = 0;
             drops < LIMIT_REFERENCES && !lacking->queue.length && lossy_drop_one(lacking); drops++)
            if (!(lacking = attempt(waiter)))
                return;
        refuse_exhausted(waiter, lacking, "no slot is free");
        return;
    }
    static uint64_t last_arrival_number;
    waiter->arrival_number = ++last_arrival_number;
    waiter->since = clock_ns(CLOCK_MONOTONIC);
    sizing_new_attempt();
    enqueue(waiter, lacking);
}

/* Serves the head of the queue for as long as that can be done. */
static void serve_in_order(struct pool *pool)
{
    struct waiter *waiter;
    bool armed = false;
    while ((waiter = list_first(struct waiter, &pool->queue.waiters, in_queue))) {
        struct pool *lacking = attempt(waiter);
        if (lacking && lacking != pool) {
            dequeue(waiter);
            enqueue(waiter, lacking);
        } else if (lacking && armed) {
            return;
        } else if (lacking) {
            wake_arm(&pool->ledger, WANTED_BY_DAEMON); /* and then try once more */
            armed = true;
        }
    }
}

/* Returns true if the pool is growing for the head of its queue. */
static bool grow_for_queue(struct pool *pool, struct waiter *head, struct growth_obstacle *obstacle)
{
    pool->queue.arrival_number = head->arrival_number;
    uint32_t need = waiter_need(head, pool);
    uint32_t idle = pool_count_free(pool, need);
    uint32_t lacking = idle < need ? need - idle : 1;
    bool was_resizing = pool->extent.resizing;
    bool growing = sizing_grow(pool, lacking, pool->queue.demand - need + lacking, obstacle);
    for (size_t i = 0; !was_resizing && pool->extent.resizing && i < head->demand_count; i++) {
        struct template *template = head->demands[i].template;
        if (template && template->pool == pool) {
            template->growths++;
            template_save(template);
            break;
        }
    }
    return growing;
}

static void refuse_late(struct pool *pool, const char *cause)
{
    struct wait_queue *queue = &pool->queue;
    struct waiter *head = list_first(struct waiter, &queue->waiters, in_queue);
    int64_t now = clock_ms();
    if (head->deadline <= now) {
        /* Refuse only the head: those behind it may need less, and are served next. */
        refuse_exhausted(head, pool, cause);
        return;
    }
    if (queue->deadline <= now) {
        queue->deadline = NEVER;
        list_for_each(struct waiter, waiter, &queue->waiters, in_queue) {
            if (waiter->deadline <= now)
                refuse_exhausted(waiter, pool, cause);
            else if (waiter->deadline < queue->deadline)
                queue->deadline = waiter->deadline;
        }
    }
    pool_schedule_at(pool, queue->deadline);
}

void wait_queue_serve(struct pool *pool)
{
    struct growth_obstacle obstacle;
    for (int drops = 0;; drops++) {
        serve_in_order(pool);
        struct waiter *head = list_first(struct waiter, &pool->queue.waiters, in_queue);
        if (!head)
            pool->queue.deadline = NEVER;
        if (!head || grow_for_queue(pool, head, &obstacle))
            return;
        if (drops == LIMIT_REFERENCES || !lossy_drop_one(pool))
            break;
    }
    refuse_late(pool, obstacle.cause);
}

void wait_queue_fail_all(struct pool *pool)
{
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    list_for_each(struct waiter, waiter, &pool->queue.waiters, in_queue)
        refuse_closed(waiter, pool);
    wake_waiters(&daemon);
}
