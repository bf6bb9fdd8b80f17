#include "daemon/model/endpoint.h"

void endpoint_register(struct endpoint *endpoint)
{
    struct channel *channel = endpoint->channel;
    if (endpoint->sends)
        channel->senders++;
    else
        channel->open_rings |= UINT64_C(1) << endpoint->ring;
    endpoint->client->may_be_in_ledgers = true;
    list_append(&endpoint->client->endpoints, &endpoint->in_client);
    list_append(&channel->endpoints, &endpoint->in_channel);
    channel->endpoint_count++;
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
    const struct ring_header *ring = channel_ring(&endpoint->channel->view, endpoint->ring);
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
    put_bool(&writer, "report_no_sender", endpoint->wants_no_sender);
    put_uint(&writer, "sender_joins", endpoint->watch.joins);
    put_bool(&writer, "saw_sender", endpoint->watch.saw_sender);
    return store_save(&endpoint->block, STORED_ENDPOINT, &writer, failure);
}
