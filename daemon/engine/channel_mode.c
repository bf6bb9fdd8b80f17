#include "daemon/engine/channel_mode.h"

#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/sizing.h"

/* Ring 0 is not among them, since the queue is using it. */
static uint64_t reserved_rings(const struct channel *channel)
{
    uint64_t rings = 0;
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (!endpoint->sends)
            rings |= UINT64_C(1) << endpoint->ring;
    return rings;
}

static void stay_a_queue(struct channel *channel)
{
    channel_follow_mode(&channel->view, true);
    channel_save(channel);
}

uint32_t channel_reserve_ring(struct channel *channel)
{
    uint64_t taken = reserved_rings(channel) | 1;
    if (taken != UINT64_MAX)
        return (uint32_t)__builtin_ctzll(~taken);
    stay_a_queue(channel);
    return 0;
}

/* This is the commit. If the daemon is killed after it, the next one reads it from the flags. */
static bool swap_to_converted(struct channel_header *header, uint32_t required)
{
    uint32_t flags = atomic_load(&header->flags);
    for (int tries = 0; tries < SWAP_TRIES && (flags & required) == required; tries++)
        if (atomic_compare_exchange_strong(&header->flags, &flags,
                                           (flags & ~(CHANNEL_UNDECIDED | CHANNEL_UNUSED)) |
                                               CHANNEL_CONVERTED))
            return true;
    return false;
}

static void convert(struct channel *channel, bool for_subscriber)
{
    struct channel_header *header = channel->view.header;
    uint64_t rings = reserved_rings(channel);
    /* Without a new subscriber, nobody would read a message that is on its way to ring 0. */
    bool may_lose_a_send = !for_subscriber && channel->peers[true].present;
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel) {
        if (endpoint->sends)
            continue;
        endpoint_publish(endpoint);
        /* Its count of drops starts from where the queue's stood. */
        atomic_store(&channel_ring(&channel->view, endpoint->ring)->dropped,
                     endpoint->first_dropped);
    }
    atomic_store(&header->open_rings, rings); /* which a queue's clients do not read */
    atomic_store(&header->sent, atomic_load(&channel_ring(&channel->view, 0)->tail));
    channel->keeps_backlog = for_subscriber;
    channel_save(channel);
    if (!swap_to_converted(header, CHANNEL_UNDECIDED | (may_lose_a_send ? CHANNEL_UNUSED : 0))) {
        channel->keeps_backlog = false;
        channel_save(channel);
        return;
    }
    channel_become_broadcast(channel);
    channel->open_rings = rings;
    channel->used_rings |= rings;
    if (!channel->has_sender_limits) { /* they were a receiver's own */
        channel->settings.depth = CONFIG_DEPTH_DEFAULT;
        channel->settings.when_full = WHEN_FULL_WAIT;
    }
    channel_save(channel);
    depths_changed();
    sizing_enforce_budget();
    channel_schedule(channel);
    channel_wake_all(channel);
}

int channel_state_mode(struct channel *channel, enum channel_mode mode, bool for_subscriber,
                       struct failure *failure)
{
    const struct channel_view *view = &channel->view;
    if (view->is_undecided && mode == MODE_QUEUE)
        stay_a_queue(channel);
    if (view->is_undecided && mode == MODE_BROADCAST && (for_subscriber || !ring_length(view, 0)))
        convert(channel, for_subscriber);
    if (view->mode == mode)
        return 0;
    return fail(failure, E_CONFLICT, "channel \"%s\" exists as a %s", channel->name,
                channel_mode_names[view->mode]);
}
