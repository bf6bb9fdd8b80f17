#include "daemon/engine/endpoints.h"

#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/channel_lifecycle.h"
#include "daemon/engine/transfer.h"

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
    if (channel->endpoint_count == LIMIT_ENDPOINTS) {
        fail(failure, E_LIMIT, "channel \"%s\" has %d senders and receivers already", channel->name,
             LIMIT_ENDPOINTS);
        return NULL;
    }
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint) {
        fail_no_memory(failure);
        return NULL;
    }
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
    channel->senders -= endpoint->sends;
    channel->open_rings &= ~((uint64_t)subscribes << endpoint->ring);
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
