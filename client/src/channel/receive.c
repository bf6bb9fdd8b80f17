#include "client/src/channel/receive.h"

#include "client/src/base/tsan.h"
#include "client/src/channel/fast_path.h"
#include "client/src/channel/max_held.h"
#include "client/src/channel/message.h"
#include "client/src/channel/wait.h"
#include "client/src/model/open.h"
#include "client/src/slots/handoff.h"

/* This result says that a pool, or its envelopes, have just been mapped. */
enum {
    TRY_AGAIN = RECEIVE_EMPTY + 1
};

/* `cell` is the one that this client could not take itself. */
static int receive_through_daemon(struct channel_call *call, uint64_t cell,
                                  struct receive_batch *batch)
{
    const poold_channel *channel = call->channel;
    poold_client *client = channel->client;
    size_t room = batch->capacity - batch->count, count = 0;
    struct exchange exchange;
    channel_begin_exchange(channel, &exchange, "recv");
    put_uint(&exchange.request, "count", room < LIMIT_TRANSFER_BATCH ? room : LIMIT_TRANSFER_BATCH);
    if (batch->message)
        put_bool(&exchange.request, "details", true);
    int error = handoff_run(client, &exchange, site_for_handle(client, cell, call->caller));
    if (!error)
        error = arrival_brokered(client, &exchange, batch->slots + batch->count, room, &count);
    else if (error == E_NOT_OPEN &&
             !(error = pool_retain_named(client, &exchange, channel->read_only)))
        error = TRY_AGAIN;
    else if (error == E_TIMEOUT && exchange.was_answered)
        error = RECEIVE_EMPTY; /* another receiver was quicker, or the daemon was late */
    if (!error && batch->message)
        message_read_brokered(client, &exchange, batch->message);
    exchange_end(&exchange);
    batch->count += count;
    return error;
}

static int take_next(struct channel_call *call, struct receive_batch *batch)
{
    const poold_channel *channel = call->channel;
    struct slot_message message;
    int error = channel_receive(&call->context, channel->ring, &message);
    if (error == ASK_DAEMON)
        return receive_through_daemon(call, message.handle, batch);
    if (error == E_NOT_OPEN &&
        !(error = envelopes_map(channel->client, handle_pool(message.handle))))
        return TRY_AGAIN;
    if (error)
        return error == E_TIMEOUT ? RECEIVE_EMPTY : error;
    batch->slots[batch->count++] =
        arrival_direct(channel->client->pools[handle_pool(message.handle)], message);
    if (batch->message)
        message_read_direct(channel, call->context.position, batch->message);
    return 0;
}

/* Returns 0 if it took any slot. */
static int take_available(struct channel_call *call, struct receive_batch *batch)
{
    int error = 0, openings = 0;
    if (channel_circuit(call->context.view) && !ring_length(call->context.view, 0)) {
        size_t count = batch->message ? CIRCUIT_UNFIT
                                      : circuit_receive(call->channel, batch->slots,
                                                        batch->capacity, call->caller.site);
        if (count != CIRCUIT_UNFIT)
            return (batch->count = count) ? 0 : RECEIVE_EMPTY;
        channel_end_circuit(call->channel);
    }
    if (batch->capacity > 1)
        burst_wait(call->channel);
    while (batch->count < batch->capacity && (!error || error == TRY_AGAIN)) {
        size_t count = 0;
        if (batch->message)
            count = fast_receive_message(call->channel, batch->message, call->caller.site);
        else
            count = fast_receive(call->channel, batch->slots + batch->count,
                                 batch->capacity - batch->count, call->caller.site);
        batch->count += count;
        if (count && burst_is_next(call->channel))
            break;
        error = 0;
        if (!count)
            error = take_next(call, batch);
        if (error == TRY_AGAIN && ++openings > POOL_IDS)
            error = error_set(E_PROTOCOL, "the daemon keeps asking for a pool that is open");
    }
    /* Even with nothing taken, it may have passed cells that another receiver had left. */
    if (!call->channel->sends && (batch->count || channel_has_room(&call->channel->view)))
        channel_wake_senders(&call->context);
    return batch->count ? 0 : error;
}

int receive_available(poold_channel *channel, struct receive_batch *batch, struct caller caller)
{
    struct channel_call call = channel_call_begin(channel, caller);
    call.reads_envelopes = batch->message;
    channel_follow_mode(&channel->view, false);
    uint32_t max_held = channel_max_held(channel);
    if (!max_held)
        return take_available(&call, batch);
    pthread_mutex_lock(&channel->lock);
    int error = max_held_admit(&call, max_held, &batch->capacity);
    if (!error && !(error = take_available(&call, batch)))
        max_held_count(channel, batch->slots, batch->count);
    pthread_mutex_unlock(&channel->lock);
    return error;
}

int receive(poold_channel *channel, struct receive_batch *batch, int timeout_ms,
            struct caller caller)
{
    const struct channel_view *view = &channel->view;
    struct channel_wait waiting;
    int error = channel_wait_begin(channel, AWAIT_MESSAGE, timeout_ms, &waiting);
    while (!error) {
        uint32_t joins = channel->wants_no_sender ? atomic_load(&view->header->sender_joins) : 0;
        bool is_over = channel->wants_no_sender && senders_are_gone(view, channel->senders);
        error = receive_available(channel, batch, caller);
        if (error != RECEIVE_EMPTY)
            break;
        /* Check the ring again: the daemon may only have read the request too late. */
        if (is_over && !ring_length(view, channel_own_ring(channel))) {
            tsan_take();
            channel->told_no_sender = joins + UINT64_C(1);
            error = error_set_code(E_NO_SENDER);
        } else {
            error = channel_wait(channel, &waiting);
        }
    }
    if (error != E_FORKED)
        channel_rearm(channel, &channel->poller);
    return error;
}
