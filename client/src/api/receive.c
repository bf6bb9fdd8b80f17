/* Receiving from a channel. */
#include "client/src/channel/fast_path.h"
#include "client/src/channel/wait.h"
#include "client/src/model/open.h"
#include "client/src/slots/handoff.h"

/* Results, beside the errors. TRY_AGAIN says that a pool has just been opened. */
enum {
    EMPTY = ASK_DAEMON + 1,
    TRY_AGAIN,
};

struct receive_batch {
    poold_slot *slots;
    size_t capacity;
    size_t count;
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
    int error = handoff_run(client, &exchange, site_for_handle(client, cell, call->caller));
    if (!error)
        error = arrival_brokered(client, &exchange, batch->slots + batch->count, room, &count);
    else if (error == E_NOT_OPEN &&
             !(error = pool_retain_named(client, &exchange, channel->read_only)))
        error = TRY_AGAIN;
    else if (error == E_TIMEOUT && exchange.was_answered)
        error = EMPTY; /* another receiver was quicker, or the daemon was late */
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
    if (error)
        return EMPTY;
    batch->slots[batch->count++] =
        arrival_direct(channel->client->pools[handle_pool(message.handle)], message);
    return 0;
}

/* Returns 0 if it took any slot. */
static int take_available(struct channel_call *call, struct receive_batch *batch)
{
    int error = 0, openings = 0;
    if (batch->capacity > 1)
        burst_wait(call->channel);
    while (batch->count < batch->capacity && (!error || error == TRY_AGAIN)) {
        size_t count = fast_receive(call->channel, batch->slots + batch->count,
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
    if (batch->count || channel_has_room(&call->channel->view))
        channel_wake_senders(&call->context);
    return batch->count ? 0 : error;
}

static int receive(poold_channel *channel, struct receive_batch *batch, int timeout_ms,
                   struct caller caller)
{
    int error = channel_check(channel, false);
    if (error)
        return error;
    if (!channel || !batch->slots || !batch->capacity)
        return error_set(E_INVALID, "`out` is NULL, or has no room");
    struct channel_call call = channel_call_begin(channel, caller);
    struct channel_wait waiting;
    if ((error = channel_wait_begin(channel, timeout_ms, &waiting)))
        return error;
    do {
        bool is_over =
            channel->wants_no_sender && senders_are_gone(&channel->view, channel->senders);
        error = take_available(&call, batch);
        if (error != EMPTY)
            break;
        /* Check the ring again: EMPTY may mean that the daemon read the request too late. */
        if (is_over && !ring_length(&channel->view, channel->ring))
            error = error_set_code(E_NO_SENDER);
        else
            error = channel_wait(channel, &waiting);
    } while (!error);
    if (error != E_FORKED)
        channel_rearm_fd(channel);
    return error;
}

int poold_recv_at(poold_channel *channel, poold_slot *out, int timeout_ms, poold_site *site)
{
    /* The general path rearms a descriptor, and looks for the end of the senders. */
    if (channel && out && !channel->sends && channel->client->is_ours &&
        load_relaxed(&channel->epoll_fd) < 0 && !channel_refuses(channel, timeout_ms)) {
        uint64_t position = 0, cell = 0;
        if (ring_peek(&channel->view, channel->ring, 0, &position, &cell)) {
            if (fast_receive_one(channel, out, site))
                return 0;
        } else if (!timeout_ms && !channel->wants_no_sender) {
            if (channel_detect_restart(channel, false))
                return E_RESTARTED;
            return error_set(E_TIMEOUT, "the channel is empty");
        }
    }
    return receive(channel, &(struct receive_batch){out, 1, 0}, timeout_ms, CALLER(site));
}

int poold_recv_many_at(poold_channel *channel, poold_slot *out, size_t capacity, int timeout_ms,
                       size_t *count, poold_site *site)
{
    struct receive_batch batch = {out, capacity, 0};
    if (!count)
        return error_set(E_INVALID, "`count` is NULL");
    int error = receive(channel, &batch, timeout_ms, CALLER(site));
    *count = batch.count;
    return error;
}
