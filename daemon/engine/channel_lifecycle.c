#include "daemon/engine/channel_lifecycle.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/failure.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/sizing.h"
#include "daemon/engine/transfer.h"
#include "daemon/model/access.h"
#include "proto/base/clock.h"

static int make_memory(struct channel *channel, struct failure *failure)
{
    struct channel_view *view = &channel->view;
    char label[LIMIT_NAME + 16];
    snprintf(label, sizeof label, "poold-channel:%s", channel->name);
    if (memory_create(&channel->memory, label, channel_size(view->cell_bits, view->is_broadcast),
                      false, failure))
        return failure->code;
    view->header = channel->memory.base;
    view->poll_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    if (view->poll_fd >= 0)
        return 0;
    fail(failure, E_SYSTEM, "cannot make an eventfd: %s", strerror(errno));
    memory_destroy(&channel->memory);
    return E_SYSTEM;
}

static void channel_free(struct channel *channel)
{
    close(channel->view.poll_fd);
    memory_destroy(&channel->memory);
    free(channel);
}

struct channel *channel_create(const struct channel *wanted, uint32_t depth,
                               const struct client *by, struct failure *failure)
{
    uint32_t id = channel_choose_id();
    if (!id)
        return fail_null(failure, E_LIMIT, "the daemon has room for %d channels", LIMIT_CHANNELS);
    struct channel *channel = malloc(sizeof *channel);
    if (!channel)
        return fail_null(failure, E_SYSTEM, NO_MEMORY_TEXT);
    memcpy(channel, wanted, sizeof *channel);
    channel->view.id = id;
    channel->view.is_broadcast = channel->settings.broadcast;
    channel->view.cell_bits = channel_cell_bits(depth);
    if (make_memory(channel, failure)) {
        free(channel);
        return NULL;
    }
    if (by && (access_check_new_channel(by, channel_bytes(channel), failure) ||
               sizing_check_new_channel(channel_bytes(channel), failure))) {
        channel_free(channel);
        return NULL;
    }
    channel->created_at = clock_ms();
    channel_register(channel);
    sizing_enforce_budget();
    channel_set_limits(channel, CONFIG_DEPTH_DEFAULT, WHEN_FULL_WAIT, failure);
    if (channel_store(channel, failure) == 0)
        return channel;
    channel_destroy(channel);
    return NULL;
}

int channel_set_limits(struct channel *channel, uint32_t depth, enum when_full when_full,
                       struct failure *failure)
{
    if (channel_check_depth(channel, depth, failure))
        return failure->code;
    channel->settings.depth = depth;
    channel->settings.when_full = when_full;
    channel_save(channel);
    if (!channel->view.is_broadcast) {
        atomic_store(&channel_ring(&channel->view, 0)->depth, depth);
        atomic_store(&channel_ring(&channel->view, 0)->when_full, when_full);
        channel_wake_all(channel);
    }
    depths_changed();
    return 0;
}

void channel_destroy(struct channel *channel)
{
    for_each_ring(ring, channel->used_rings)
        channel_empty_ring(channel, ring);
    channel_unstore(channel);
    channel_unregister(channel);
    channel_free(channel);
    depths_changed();
}

static int subscribe(struct endpoint *endpoint, struct failure *failure)
{
    struct channel *channel = endpoint->channel;
    if (channel->open_rings == UINT64_MAX)
        return fail(failure, E_LIMIT, "channel \"%s\" has %d subscribers already", channel->name,
                    LIMIT_SUBSCRIBERS);
    if (channel_check_depth(channel, endpoint->depth, failure))
        return failure->code;
    endpoint->ring = (uint32_t)__builtin_ctzll(~channel->open_rings);
    struct ring_header *ring = channel_ring(&channel->view, endpoint->ring);
    channel_empty_ring(channel, endpoint->ring);
    atomic_store(&ring->depth, endpoint->depth);
    atomic_store(&ring->when_full, endpoint->when_full);
    channel->used_rings |= UINT64_C(1) << endpoint->ring;
    channel_save(channel);
    return 0;
}

static void start_receiving(struct endpoint *endpoint)
{
    const struct channel *channel = endpoint->channel;
    const struct ring_header *ring = channel_ring(&channel->view, endpoint->ring);
    endpoint->first_dropped = atomic_load(&ring->dropped);
    endpoint->watch.joins = atomic_load(&channel->view.header->sender_joins);
    endpoint->watch.saw_sender = channel->senders || ring_length(&channel->view, endpoint->ring);
}

struct endpoint *endpoint_open(const struct endpoint *wanted, struct failure *failure)
{

    struct channel *channel = wanted->channel;
    if (channel->endpoint_count == LIMIT_ENDPOINTS)
        return fail_null(failure, E_LIMIT, "channel \"%s\" has %d senders and receivers already",
                         channel->name, LIMIT_ENDPOINTS);
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return fail_null(failure, E_SYSTEM, NO_MEMORY_TEXT);
    *endpoint = *wanted;
    if (!endpoint->sends && channel->view.is_broadcast && subscribe(endpoint, failure)) {
        free(endpoint);
        return NULL;
    }
    if (!endpoint->sends)
        start_receiving(endpoint);
    endpoint->id = ++totals->endpoint_id;
    if (endpoint_store(endpoint, failure)) {
        free(endpoint);
        return NULL;
    }
    endpoint_register(endpoint);
    depths_changed();
    channel_publish(channel);
    if (endpoint->sends)
        atomic_fetch_add(&channel->view.header->sender_joins, 1);
    return endpoint;
}

void endpoint_close(struct endpoint *endpoint)
{
    struct channel *channel = endpoint->channel;
    bool subscribes = !endpoint->sends && channel->view.is_broadcast;
    transfers_interrupt(endpoint);
    store_free(endpoint->block);
    if (endpoint->sends)
        channel->senders--;
    if (subscribes)
        channel->open_rings &= ~(UINT64_C(1) << endpoint->ring);
    channel_publish(channel);
    if (subscribes)
        channel_empty_ring(channel, endpoint->ring);
    list_remove(&endpoint->in_client);
    list_remove(&endpoint->in_channel);
    free(endpoint);

    depths_check(); /* before the channel, and what it has carried, may be destroyed */
    if (--channel->endpoint_count == 0 && channel->ephemeral)
        channel_destroy(channel);
    else
        channel_wake_all(channel); /* also in case the client was killed before waking */
}

void endpoints_close_all(struct client *client)
{
    list_for_each(struct endpoint, endpoint, &client->endpoints, in_client)
        endpoint_close(endpoint);
}
