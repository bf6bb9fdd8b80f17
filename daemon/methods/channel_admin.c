/* Serves `channels`, which lists them, and `purge`, which empties or removes one. */
#include <inttypes.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/base/failure.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/channel_lifecycle.h"
#include "daemon/engine/service.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/access.h"
#include "daemon/model/caches.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"

#define REPLY_BYTES (UINT32_C(8) << 20)

/* A scribbled count must still be a number that JSON readers take. */
static uint64_t count_of(const _Atomic uint64_t *counter)
{
    return atomic_load(counter) & INT64_MAX / LIMIT_SUBSCRIBERS;
}

static uint64_t less(uint64_t count, uint64_t taken)
{
    return count > taken ? count - taken : 0;
}

static void put_receiver(struct writer *writer, const struct endpoint *endpoint)
{
    const struct channel *channel = endpoint->channel;
    bool is_own = channel_is_broadcast(&channel->view);
    put_uint(writer, "depth", is_own ? endpoint->depth : channel->settings.depth);
    put_text(writer, "when_full",
             when_full_names[is_own ? endpoint->when_full : channel->settings.when_full]);
    put_uint(writer, "lag", ring_length(&channel->view, endpoint_ring(endpoint)));
    put_uint(writer, "dropped", endpoint_dropped(endpoint));
    if (!is_own || !endpoint_max_held(endpoint))
        return;
    put_uint(writer, "max_held", endpoint_max_held(endpoint));
    put_bool(writer, "at_cap",
             atomic_load(&channel_ring(&channel->view, endpoint->ring)->is_at_cap));
}

static void put_endpoints(struct writer *writer, const struct channel *channel, bool senders)
{
    put_array(writer, senders ? "senders" : "receivers");
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel) {
        if (endpoint->sends != senders || writer->size > REPLY_BYTES)
            continue;
        put_map(writer, NULL);
        put_text(writer, "client", client_name(endpoint->client));
        put_uint(writer, "client_id", endpoint->client->id);
        put_identity(writer, endpoint->client);
        if (!senders)
            put_receiver(writer, endpoint);
        put_end(writer);
    }
    put_end(writer);
}

/* Returns the history's ring, also after the history has ended, which leaves its depth at 0. */
static uint64_t history_rings(const struct channel *channel)
{
    const struct channel_view *view = &channel->view;
    bool has_ended = channel_is_broadcast(view) && channel->used_rings >> HISTORY_RING &&
                     !atomic_load(&channel_ring(view, HISTORY_RING)->depth);
    return channel->settings.history || has_ended ? UINT64_C(1) << HISTORY_RING : 0;
}

static void put_counts(struct writer *writer, const struct channel *channel)
{
    const struct channel_view *view = &channel->view;
    caches_end_circuit(view);
    uint64_t skipped = count_of(&channel_ring(view, 0)->skipped);
    uint64_t queued = 0, passed = skipped, dropped = 0;
    for_each_bit(ring, channel->used_rings & ~history_rings(channel)) {
        queued += ring_length(view, ring);
        if (ring && view->mode == MODE_SERVICE) /* its other counts are of requests */
            continue;
        passed += count_of(&channel_ring(view, ring)->head);
        dropped += count_of(&channel_ring(view, ring)->dropped);
    }
    put_uint(writer, "queued", queued);
    put_uint(
        writer, "sent",
        count_of(channel_is_broadcast(view) ? &view->header->sent : &channel_ring(view, 0)->tail) +
            skipped);
    put_uint(writer, "received", less(passed, dropped + channel->purged));
    put_uint(writer, "dropped", dropped);
    put_uint(writer, "purged", channel->purged);
    put_uint(writer, "kept", channel->settings.history ? ring_length(view, HISTORY_RING) : 0);
}

static void put_pools(struct writer *writer, const struct channel *channel, struct client *viewer)
{
    put_array(writer, "pools");
    list_for_each(struct pool, pool, &live_pools, link) {
        if (!channel_carries(channel, pool) || !access_sees_pool(viewer, pool) ||
            writer->size > REPLY_BYTES)
            continue;
        put_map(writer, NULL);
        put_text(writer, "name", pool->name);
        put_uint(writer, "max_slots", pool_ceiling(pool));
        put_uint(writer, "depths", depths_of_pool(pool));
        put_end(writer);
    }
    put_end(writer);
}

int method_channels(struct call *call)
{
    struct writer *result = call->result;
    const struct channel *only = argument_channel(call);
    if (call->failure->code)
        return call->failure->code;
    put_array(result, "channels");
    list_for_each(struct channel, channel, &live_channels, link) {
        if ((only && channel != only) || !access_to_channel(call->client, channel))
            continue;
        put_map(result, NULL);
        put_text(result, "name", channel->name);
        put_text(result, "mode", channel_mode_names[channel->view.mode]);
        put_bool(result, "undecided", channel_flags(&channel->view) & CHANNEL_UNDECIDED);
        put_text(result, "type", *channel->settings.type ? channel->settings.type : NULL);
        put_uint(result, "history", channel->settings.history);
        if (channel->settings.max_held == SETTING_UNLIMITED)
            put_nil(result, "max_held");
        else
            put_uint(result, "max_held", channel->settings.max_held);
        put_uint(result, "depth", channel->settings.depth);
        put_text(result, "when_full", when_full_names[channel->settings.when_full]);
        put_text(result, "origin", channel->from_file ? "file" : "runtime");
        put_bool(result, "ephemeral", channel->ephemeral);
        put_text(result, "writers", access_list_text(&channel->settings.writers));
        put_text(result, "readers", access_list_text(&channel->settings.readers));
        put_int(result, "age_ms", clock_ms() - channel->created_at);
        put_counts(result, channel);
        put_pools(result, channel, call->client);
        put_endpoints(result, channel, true);
        put_endpoints(result, channel, false);
        put_end(result);
    }
    put_end(result);
    return 0;
}

int method_purge(struct call *call)
{
    bool removes = get_bool(call->args, "remove");
    get_required(call->args, "channel");
    struct channel *channel = argument_channel(call);
    if (!channel)
        return call->failure->code;
    if (channel->creator != call->client->uid &&
        client_check_admin(call->client, "purge", call->failure))
        return call->failure->code;
    if (removes && channel->endpoint_count)
        return fail(call->failure, E_BUSY, "channel \"%s\" has %" PRIu32 " senders and receivers",
                    channel->name, channel->endpoint_count);
    struct intent *intent = call_begin_intent(call, 0);
    if (!intent)
        return call->failure->code;
    if (!intent->done) { /* a repeated purge must spare what has been sent since */
        channel->keeps_backlog = false;
        /* A reply is spared, since its caller would wait for it in vain. */
        for_each_bit(ring, channel->view.mode == MODE_SERVICE ? 1 : channel->used_rings)
            intent->value += channel_empty_ring(channel, ring);
        intent_end_step(intent, true);
        audit_admin(call->client, NULL, "purge", "%" PRIu64 " slots of channel %s%s", intent->value,
                    channel->name, removes ? ", which is removed" : "");
    }
    put_uint(call->result, "purged", intent->value);
    service_fail_lost_calls(channel);
    if (removes)
        channel_destroy(channel);
    else
        channel_wake_all(channel);
    return 0;
}
