#include "daemon/model/endpoint.h"

void endpoint_register(struct endpoint *endpoint)
{
    struct channel *channel = endpoint->channel;
    channel->peers[endpoint->sends].present++;
    channel->timestamp_users += endpoint->wants_timestamps;
    channel->circuit_users += endpoint->layout > 1;
    if (endpoint_has_own_ring(endpoint))
        channel->open_rings |= UINT64_C(1) << endpoint->ring;
    endpoint->client->may_be_in_ledgers = true;
    list_append(&endpoint->client->endpoints, &endpoint->in_client);
    list_append(&channel->endpoints, &endpoint->in_channel);
    channel->endpoint_count++;
}

void endpoint_unregister(struct endpoint *endpoint)
{
    struct channel *channel = endpoint->channel;
    channel->peers[endpoint->sends].present--;
    channel->timestamp_users -= endpoint->wants_timestamps;
    channel->circuit_users -= endpoint->layout > 1;
    if (endpoint_has_own_ring(endpoint))
        channel->open_rings &= ~(UINT64_C(1) << endpoint->ring);
    list_remove(&endpoint->in_client);
    list_remove(&endpoint->in_channel);
    channel->endpoint_count--;
}

bool endpoint_has_own_ring(const struct endpoint *endpoint)
{
    return endpoint->channel->view.mode == (endpoint->sends ? MODE_SERVICE : MODE_BROADCAST);
}

uint32_t endpoint_max_held(const struct endpoint *endpoint)
{
    uint64_t most = endpoint->channel->settings.max_held;
    if (endpoint->max_held && endpoint->max_held < most)
        return endpoint->max_held;
    return most == SETTING_UNLIMITED ? 0 : (uint32_t)most;
}

void endpoint_publish(const struct endpoint *endpoint)
{
    struct ring_header *ring = channel_ring(&endpoint->channel->view, endpoint->ring);
    /* Only the table of calls limits a caller's replies. */
    uint32_t when_full = endpoint->sends ? WHEN_FULL_WAIT : endpoint->when_full;
    uint32_t max_held = endpoint->sends ? 0 : endpoint_max_held(endpoint);
    atomic_store(&ring->depth, endpoint->sends ? 0 : endpoint->depth);
    atomic_store(&ring->own_when_full, when_full);
    atomic_store(&ring->max_held, max_held);
    if (!max_held)
        atomic_store(&ring->is_at_cap, false);
    if (!atomic_load(&ring->is_at_cap))
        atomic_store(&ring->when_full, when_full);
}

struct endpoint *endpoint_find(struct client *client, uint64_t id)
{
    list_for_each(struct endpoint, endpoint, &client->endpoints, in_client)
        if (endpoint->id == id)
            return endpoint;
    return NULL;
}

uint64_t endpoint_dropped(const struct endpoint *endpoint)
{
    const struct ring_header *ring =
        channel_ring(&endpoint->channel->view, endpoint_ring(endpoint));
    return (atomic_load(&ring->dropped) - endpoint->first_dropped) & INT64_MAX;
}

int endpoint_store(struct endpoint *endpoint, struct failure *failure)
{
    struct writer writer;
    if (!store_begin(&writer))
        return 0;
    put_uint(&writer, "id", endpoint->id);
    put_uint(&writer, "client", endpoint->client->owner);
    put_uint(&writer, "channel", endpoint->channel->view.id);
    put_bool(&writer, "sends", endpoint->sends);
    put_uint(&writer, "ring", endpoint->ring);
    put_uint(&writer, "depth", endpoint->depth);
    put_uint(&writer, "when_full", endpoint->when_full);
    put_uint(&writer, "first_dropped", endpoint->first_dropped);
    put_uint(&writer, "first_position", endpoint->first_position);
    put_uint(&writer, "layout", endpoint->layout);
    put_uint(&writer, "max_held", endpoint->max_held);
    put_bool(&writer, "own_depth", endpoint->has_own_depth);
    put_bool(&writer, "own_when_full", endpoint->has_own_when_full);
    put_bool(&writer, "timestamps", endpoint->wants_timestamps);
    put_bool(&writer, "report_no_sender", endpoint->wants_no_sender);
    put_uint(&writer, "sender_joins", endpoint->watch.joins);
    put_bool(&writer, "saw_sender", endpoint->watch.saw_sender);
    return store_save(&endpoint->block, STORED_ENDPOINT, &writer, failure);
}
