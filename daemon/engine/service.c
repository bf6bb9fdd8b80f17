#include "daemon/engine/service.h"

#include "daemon/engine/channel_context.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/repair.h"
#include "daemon/model/handle.h"
#include "proto/channel/calls.h"
#include "proto/ledger/release.h"

static bool is_server(const struct channel *channel, uint32_t owner)
{
    list_for_each(struct endpoint, endpoint, &channel->endpoints, in_channel)
        if (!endpoint->sends && endpoint->client->owner == owner)
            return true;
    return false;
}

/* Returns true if the request is being sent, is queued, or has just been taken by a server. */
static bool is_under_way(const struct channel *channel, uint64_t request)
{
    const struct pool *pool = pool_of_handle(request);
    if (!pool || pool->removed)
        return false;
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = handle_index(ledger, request);
    uint64_t word = ledger_word(ledger, index), handle = handle_make(ledger, index, word);
    if (handle == request)
        return word_is_held(word) || word_is_queued(word);
    return handle_as_sent(ledger, handle) == request && word_is_held(word) &&
           is_server(channel, word_owner(word));
}

static bool is_lost(const struct channel *channel, struct call_state state)
{
    if (state.status == CALL_WAITING)
        return !is_under_way(channel, state.request);
    return state.status != CALL_FREE && state.status < CALL_STARTING &&
           !is_server(channel, state.status);
}

static bool drop_if_unwanted(const struct channel_view *view, uint32_t ring, uint64_t position,
                             uint64_t cell)
{
    struct pool *pool = pool_of_handle(cell);
    if (pool && pool->removed)
        reply_give_up(pool, handle_index(&pool->ledger, cell));
    uint64_t word =
        pool && !pool->removed ? cell_word(view, ring, position, cell, &pool->ledger) : 0;
    if (!word)
        return false;
    struct ledger_context daemon = pool_context(pool, NULL, REASON_DROPPED);
    uint32_t index = handle_index(&pool->ledger, cell);
    struct envelope envelope;
    envelope_read(&pool->ledger, handle_make(&pool->ledger, index, word), &envelope);
    return (call_ring(envelope.call) != ring || call_status(view, envelope.call) == CALL_FREE) &&
           slot_take_back(&daemon, index, word, NO_DELAY);
}

void service_drop_unwanted_replies(struct channel *channel, uint32_t ring)
{
    const struct channel_view *view = &channel->view;
    uint64_t position = 0, cell = 0, dropped = 0;
    for (uint32_t ahead = ring_length(view, ring) + 1; ahead-- > 0;)
        if (ring_peek(view, ring, ahead, &position, &cell))
            dropped += drop_if_unwanted(view, ring, position, cell);
    if (!dropped)
        return;
    struct daemon_channel_context daemon = channel_context_for(channel, NULL, 0);
    channel_pass_taken(&daemon.base, ring);
}

void service_fail_lost_calls(struct channel *channel)
{
    const struct channel_view *view = &channel->view;
    if (view->mode != MODE_SERVICE)
        return;
    struct daemon_channel_context daemon = channel_context_for(channel, NULL, 0);
    if (!channel->peers[false].present && channel_empty_ring(channel, 0))
        channel_wake_senders(&daemon.base);
    for_each_bit(ring, channel->open_rings & ~UINT64_C(1)) {
        bool has_failed = false;
        service_drop_unwanted_replies(channel, ring);
        for (uint32_t index = 0; index < LIMIT_CALLS; index++) {
            struct call_state state = call_at(view, ring, index);
            if (is_lost(channel, state))
                call_fail(view, state.call, state.status);
            has_failed |= call_status(view, state.call) == CALL_FAILED;
        }
        if (has_failed) { /* perhaps by a daemon that was killed before it could say so */
            atomic_fetch_add(&channel_ring(view, ring)->failures, 1);
            channel_wake_ring(&daemon.base, ring);
        }
    }
}

uint64_t service_begin_call(const struct endpoint *caller, uint64_t request)
{
    const struct channel_view *view = &caller->channel->view;
    bool is_unsent = client_holds(caller->client, request);
    for (uint32_t index = 0; is_unsent && index < LIMIT_CALLS; index++) {
        struct call_state state = call_at(view, caller->ring, index);
        if (state.status != CALL_FREE && state.request == request)
            return state.call;
    }
    return call_begin(view, caller->ring, request);
}
