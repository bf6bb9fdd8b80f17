#include "daemon/engine/scheduler.h"

#include <uv.h>

#include "daemon/base/timer.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/expiry.h"
#include "daemon/engine/journals.h"
#include "daemon/engine/lossy.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/service.h"
#include "daemon/engine/sizing.h"
#include "daemon/engine/strays.h"
#include "daemon/engine/sweep.h"
#include "daemon/engine/transfer.h"
#include "daemon/engine/wait_queue.h"
#include "daemon/model/caches.h"
#include "daemon/model/leases.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"

/* A poold_try_acquire() that found no slot cannot wait for this, but the next one succeeds. */
static void drop_for_failed_try(struct pool *pool)
{
    const struct ledger_header *header = pool->ledger.header;
    if (!atomic_load(&header->grow_wanted) || atomic_load(&header->can_grow) != CAN_DROP)
        return;
    for (int drops = 0; drops < LIMIT_REFERENCES && !pool_count_free(pool, 1); drops++)
        if (!lossy_drop_one(pool))
            return;
}

/* Channels go first, since serving one may free slots that a pool's waiters need. */
static void before_sleep(uv_prepare_t *handle)
{
    (void)handle;
    for (struct channel *channel; (channel = channel_take_scheduled());) {
        /* A sender may have published to a subscriber just as that closed. */
        for_each_bit(ring, channel->used_rings & ~channel->open_rings)
            channel_empty_ring(channel, ring);
        service_fail_lost_calls(channel);
        transfers_serve(channel);
    }
    for (struct pool *pool; (pool = pool_take_scheduled());) {
        pool_ref(pool);
        expiry_run_if_due(pool);
        sizing_run_requests(pool);
        wait_queue_serve(pool);
        drop_for_failed_try(pool);
        sizing_grow_ahead(pool);
        leases_prepare(pool);
        pool_unref(pool);
    }
}

/* Returns true if the pool needs further ticks. */
static bool schedule_if_wanted(struct pool *pool, int64_t now)
{
    const struct ledger_header *header = pool->ledger.header;
    bool wants_idle_slots = pool->settings.min_idle && pool->extent.count < pool_ceiling(pool);
    if (pool->attachment_count) {
        int64_t due = atomic_load(&header->due);
        if (pool->queue.length || atomic_load(&header->grow_wanted) ||
            (due && (due <= now || due < pool->timer_at)))
            pool_schedule(pool);
    }
    if (wants_idle_slots)
        pool_schedule(pool);
    return pool->attachment_count;
}

/* Moves a head, or wakes a poller, where a stopped client may have left that undone. */
static void wake_if_overlooked(struct channel *channel)
{
    uint64_t position = 0, cell = 0;
    struct daemon_channel_context daemon = channel_context_for(channel, NULL, 0);
    for_each_bit(ring, channel->open_rings)
        if (channel_pass_taken(&daemon.base, ring))
            channel_wake_senders(&daemon.base);
    for_each_bit(ring, channel->open_rings) {
        if (atomic_load(&channel_ring(&channel->view, ring)->wanted) & WANTED_BY_POLLER &&
            ring_peek(&channel->view, ring, 0, &position, &cell)) {
            channel_wake_ring(&daemon.base, ring);
        }
    }
    if (atomic_load(&channel->view.header->wanted) & WANTED_BY_POLLER &&
        channel_has_room(&channel->view))
        channel_wake_senders(&daemon.base);
}

/* Returns true while any channel has endpoints. */
static bool channels_tick(void)
{
    bool in_use = false;
    list_for_each(struct channel, channel, &live_channels, link) {
        if (!channel->endpoint_count)
            continue;
        in_use = true;
        store_relaxed(&channel->view.header->tick, clock_tick());
        wake_if_overlooked(channel);
        /* This makes up for notifications that never came. */
        if (!list_is_empty(&channel->transfers) || channel->used_rings != channel->open_rings ||
            channel->view.mode == MODE_SERVICE)
            channel_schedule(channel);
    }
    depths_check();
    return in_use;
}

static bool on_tick(void)
{
    int64_t now = clock_ms();
    bool in_use = false;
    list_for_each(struct pool, pool, &live_pools, link) {
        if (pool->attachment_count) {
            store_relaxed(&pool->ledger.header->tick, (uint32_t)(now / TICK_MS));
            caches_on_tick(pool);
            journals_collect(pool);
        }
        in_use |= schedule_if_wanted(pool, now);
        in_use |= strays_check_if_due(pool, now);
        in_use |= sweep_if_due(pool, now); /* last, since it may remove the pool */
    }
    sizing_enforce_budget();
    in_use |= channels_tick();
    return in_use;
}

void scheduler_start(void)
{
    static uv_prepare_t prepare;
    uv_prepare_init(uv_default_loop(), &prepare);
    uv_prepare_start(&prepare, before_sleep);
    tick_start(on_tick);
}
