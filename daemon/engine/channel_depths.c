#include "daemon/engine/channel_depths.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/audit/audit.h"
#include "daemon/model/endpoint.h"
#include "daemon/model/publish.h"

static bool has_changed;

void depths_changed(void)
{
    has_changed = true;
}

bool channel_carries(const struct channel *channel, const struct pool *pool)
{
    return channel_has_carried(&channel->view, pool->id);
}

/* What is queued for a lossy receiver is dropped when the pool runs out, so it does not count. */
static uint64_t depth_of(const struct channel *channel)
{
    const struct channel_settings *settings = &channel->settings;
    if (!channel_is_broadcast(&channel->view))
        return settings->when_full == WHEN_FULL_DROP_OLDEST ? 0 : settings->depth;
    uint64_t depth = settings->history;
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (!endpoint->sends && endpoint->when_full != WHEN_FULL_DROP_OLDEST)
            depth += endpoint->depth;
    return depth;
}

uint64_t depths_of_pool(const struct pool *pool)
{
    uint64_t total = 0;
    list_for_each(struct channel, channel, &live_channels, link)
        if (channel_carries(channel, pool))
            total += depth_of(channel);
    return total;
}

static void warn(struct pool *pool, uint64_t depth)
{
    char log_detail[160];
    snprintf(log_detail, sizeof log_detail,
             "its channels' depths add up to %" PRIu64 ", and it can have %" PRIu32
             " slots: stalled receivers could hold them all",
             depth, pool_ceiling(pool));
    struct event_draft draft = {EVENT_DEEP_CHANNELS, pool, .slot = NO_SLOT, .count = 1,
                                .log_detail = log_detail};
    struct writer keys;
    audit_count(draft.event, pool, 1);
    audit_begin(&draft, &keys);
    put_uint(&keys, "depth", depth);
    put_uint(&keys, "max_slots", pool_ceiling(pool));
    put_array(&keys, "channels");
    list_for_each(struct channel, channel, &live_channels, link)
        if (channel_carries(channel, pool) && keys.size < 4096)
            put_text(&keys, NULL, channel->name);
    put_end(&keys);
    audit_emit(&draft, &keys);
}

/* A subscriber with a max_held is lossy while it holds that many. */
static bool may_be_lossy(const struct channel *channel)
{
    if (!channel_is_broadcast(&channel->view))
        return channel->view.mode == MODE_QUEUE &&
               channel->settings.when_full == WHEN_FULL_DROP_OLDEST;
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (!endpoint->sends &&
            (endpoint->when_full == WHEN_FULL_DROP_OLDEST || endpoint_max_held(endpoint)))
            return true;
    return false;
}

/* Tells each pool's direct clients whether it is worth asking the daemon to drop something. */
static void publish_lossy(void)
{
    uint64_t carried[POOL_IDS / 64] = {0};
    list_for_each(struct channel, channel, &live_channels, link)
        if (may_be_lossy(channel))
            for (size_t i = 0; i < POOL_IDS / 64; i++)
                carried[i] |= atomic_load(&channel->view.header->carries[i]);
    list_for_each(struct pool, pool, &live_pools, link) {
        bool has_lossy_receivers = carried[pool->id / 64] >> pool->id % 64 & 1;
        if (pool->has_lossy_receivers != has_lossy_receivers) {
            pool->has_lossy_receivers = has_lossy_receivers;
            pool_publish(pool);
            pool_schedule(pool);
        }
    }
}

void depths_check(void)
{
    list_for_each(struct channel, channel, &live_channels, link)
        if (atomic_load(&channel->view.header->carries_more))
            has_changed |= atomic_exchange(&channel->view.header->carries_more, 0) != 0;
    if (!has_changed)
        return;
    has_changed = false;
    publish_lossy();
    uint64_t carried[POOL_IDS / 64] = {0};
    list_for_each(struct channel, channel, &live_channels, link)
        for (size_t i = 0; i < POOL_IDS / 64; i++)
            carried[i] |= atomic_load(&channel->view.header->carries[i]);
    list_for_each(struct pool, pool, &live_pools, link) {
        uint64_t depth = carried[pool->id / 64] >> pool->id % 64 & 1 ? depths_of_pool(pool) : 0;
        if (depth >= pool_ceiling(pool) && depth > pool->totals->warned_depth) {
            pool->totals->warned_depth = depth;
            warn(pool, depth);
        }
    }
}
