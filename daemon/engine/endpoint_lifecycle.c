#include "daemon/engine/endpoint_lifecycle.h"

#include <stdlib.h>

#include "daemon/base/failure.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/channel_history.h"
#include "daemon/engine/channel_lifecycle.h"
#include "daemon/engine/channel_mode.h"
#include "daemon/engine/service.h"
#include "daemon/engine/transfer.h"
#include "proto/channel/calls.h"

/* Gives a subscriber or a caller a ring, which stays closed until the endpoint is published. */
static int take_ring(struct endpoint *endpoint, struct failure *failure)
{
    struct channel *channel = endpoint->channel;
    if (channel->open_rings == UINT64_MAX)
        return fail(failure, E_LIMIT, "channel \"%s\" has %d %s already", channel->name,
                    (int)channel->peers[endpoint->sends].present,
                    endpoint->sends ? "callers" : "subscribers");
    if (channel_check_depth(channel, endpoint->depth, failure))
        return failure->code;
    endpoint->ring = (uint32_t)__builtin_ctzll(~channel->open_rings);
    channel_empty_ring(channel, endpoint->ring);
    if (endpoint->sends)
        calls_end_all(&channel->view, endpoint->ring);
    atomic_store(&channel_ring(&channel->view, endpoint->ring)->is_at_cap, false);
    endpoint_publish(endpoint);
    channel->used_rings |= UINT64_C(1) << endpoint->ring;
    channel_save(channel);
    return 0;
}

static int start_receiving(struct endpoint *endpoint, struct failure *failure)
{
    const struct channel_view *view = &endpoint->channel->view;
    const struct ring_header *ring = channel_ring(view, endpoint_ring(endpoint));
    if (endpoint_has_own_ring(endpoint))
        endpoint->first_position = atomic_load(&ring->head);
    endpoint->first_dropped = atomic_load(&ring->dropped);
    if (history_replay(endpoint, failure))
        return failure->code;
    endpoint->watch.joins = atomic_load(&view->header->sender_joins);
    endpoint->watch.saw_sender =
        endpoint->channel->peers[true].present || ring_length(view, endpoint_ring(endpoint));
    return 0;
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
    endpoint->id = ++totals->endpoint_id;
    channel_schedule(channel); /* which empties a ring that stays closed after all */
    if (!endpoint->sends && channel->view.is_undecided)
        endpoint->ring = channel_reserve_ring(channel);
    if ((endpoint_has_own_ring(endpoint) && take_ring(endpoint, failure)) ||
        (!endpoint->sends && start_receiving(endpoint, failure)) ||
        endpoint_store(endpoint, failure)) {
        free(endpoint);
        return NULL;
    }
    endpoint_register(endpoint);
    if (channel->keeps_backlog && channel->open_rings & 1) {
        channel->keeps_backlog = false;
        channel_save(channel);
    }
    depths_changed();
    channel_publish(channel);
    if (endpoint->sends)
        atomic_fetch_add(&channel->view.header->sender_joins, 1);
    channel_wake_all(channel);
    return endpoint;
}

/* If the daemon is killed after this, the next one does not restore the endpoint. */
static void count_departure(const struct endpoint *endpoint, bool has_died)
{
    struct channel *channel = endpoint->channel;
    channel->last_closed = endpoint->id;
    channel->peers[endpoint->sends].died += has_died;
    channel->peers[endpoint->sends].closed += !has_died;
    channel_save(channel);
}

void endpoint_close(struct endpoint *endpoint, bool has_died)
{
    struct channel *channel = endpoint->channel;
    transfers_interrupt(endpoint);
    count_departure(endpoint, has_died);
    store_free(endpoint->block);
    endpoint_unregister(endpoint);
    channel_publish(channel);
    if (endpoint_has_own_ring(endpoint) && endpoint->sends)
        calls_end_all(&channel->view, endpoint->ring);
    if (endpoint_has_own_ring(endpoint))
        channel_empty_ring(channel, endpoint->ring);
    free(endpoint);
    service_fail_lost_calls(channel);
    channel_schedule(channel); /* for those who wait for peers through the daemon */

    depths_changed();
    depths_check(); /* before the channel, and what it has carried, may be destroyed */
    if (!channel->endpoint_count && channel->ephemeral)
        channel_destroy(channel);
    else
        channel_wake_all(channel); /* also in case the client was killed before waking */
}

void endpoints_close_all(struct client *client)
{
    list_for_each(struct endpoint, endpoint, &client->endpoints, in_client)
        endpoint_close(endpoint, !client->said_goodbye);
}
