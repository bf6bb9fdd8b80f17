/* Sending to a channel. */
#include "client/src/channel/fast_path.h"
#include "client/src/channel/wait.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/handoff.h"

#define REQUEST_MESSAGES 256

struct send_batch {
    const poold_slot *slots;
    size_t count;
    size_t sent;
    size_t *progress; /* the caller's copy of `sent`, which is right if the thread is cancelled */
    bool reuses_tag;  /* each slot is sent with the tag that it arrived with */
};

static struct slot_message message_at(const struct send_batch *batch, size_t position)
{
    const poold_slot *slot = &batch->slots[position];
    return (struct slot_message){slot->handle, slot->size, slot->tag, batch->reuses_tag};
}

/* Sends the next message, and those after it that are in no direct pool. Sets *is_full if the
 * sender has to wait for room. */
static int send_through_daemon(struct channel_call *call, struct send_batch *batch, bool *is_full)
{
    poold_client *client = call->channel->client;
    uint16_t site = site_for_handle(client, message_at(batch, batch->sent).handle, call->caller);
    uint8_t held_as[REQUEST_MESSAGES];
    size_t count = 0;
    struct exchange exchange;
    channel_begin_exchange(call->channel, &exchange, "send");
    put_array(&exchange.request, "slots");
    for (; count < REQUEST_MESSAGES && batch->sent + count < batch->count; count++) {
        struct slot_message message = message_at(batch, batch->sent + count);
        if (count && handle_direct_pool(client, message.handle))
            break;
        put_map(&exchange.request, NULL);
        held_as[count] = (uint8_t)handoff_begin_brokered(client, &exchange.request, &message);
        put_end(&exchange.request);
    }
    put_end(&exchange.request);
    int error = handoff_run(client, &exchange, site);

    struct reader keys = error ? exchange_error(&exchange) : exchange.result;
    size_t sent = error ? get_uint(keys, "sent", 0, count - 1, 0) : count;
    *is_full = error == E_TIMEOUT && get_object(keys, "sent");
    misuse_report_damage(client, keys, site);
    exchange_end(&exchange);
    for (size_t i = count; i-- > 0;) {
        struct slot_message message = message_at(batch, batch->sent + i);
        int outcome = i == sent ? error : E_PENDING;
        handoff_finish_brokered(client, &message, held_as[i], site, i < sent ? 0 : outcome);
    }
    batch->sent += sent;
    return error;
}

static int send_next(struct channel_call *call, struct send_batch *batch, bool *is_full)
{
    size_t before = batch->sent;
    if (!batch->reuses_tag)
        batch->sent += fast_send(call->channel, batch->slots + before, batch->count - before,
                                 call->caller.site);
    if (batch->sent > before)
        return 0;
    struct slot_message message = message_at(batch, batch->sent);
    struct ledger_context context;
    int error = call->context.context_for(&call->context, message.handle, true, &context);
    if (!error)
        error = channel_send(&call->context, &context, &message);
    if (error == ASK_DAEMON)
        return send_through_daemon(call, batch, is_full);
    *is_full = error == E_TIMEOUT;
    batch->sent += !error;
    return handoff_finish_direct(container_of((struct ledger *)context.ledger, poold_pool, ledger),
                                 &message, error);
}

static int send_all(poold_channel *channel, struct send_batch *batch, int timeout_ms,
                    struct caller caller)
{
    if (batch->count && !batch->slots)
        return error_set(E_INVALID, "`slots` is NULL");
    int error = channel_check(channel, true);
    /* A wait would detect a restart, but a broadcast or a queue that drops or fails never waits. */
    if (error || (error = channel_detect_restart(channel, false)))
        return error;
    assert(channel);
    struct channel_call call = channel_call_begin(channel, caller);
    struct channel_wait waiting;
    error = channel_wait_begin(channel, timeout_ms, &waiting);
    while (!error && batch->sent < batch->count) {
        size_t before = batch->sent;
        bool is_full = false;
        while (!error && batch->sent < batch->count)
            error = send_next(&call, batch, &is_full);
        if (batch->sent > before)
            channel_wake_receivers(&call.context);
        if (batch->progress)
            *batch->progress = batch->sent;
        if (is_full)
            error = channel_wait(channel, &waiting);
    }
    return error;
}

int poold_send_at(poold_channel *channel, poold_handle handle, size_t length, int timeout_ms,
                  poold_site *site)
{
    poold_slot slot = {.handle = handle, .size = length};
    if (channel && !channel_refuses(channel, timeout_ms) &&
        fast_send_one(channel, &slot, true, site))
        return 0;
    struct send_batch batch = {&slot, 1, .reuses_tag = true};
    return send_all(channel, &batch, timeout_ms, CALLER(site));
}

int poold_send_slot_at(poold_channel *channel, const poold_slot *slot, int timeout_ms,
                       poold_site *site)
{
    if (channel && slot && !channel_refuses(channel, timeout_ms) &&
        fast_send_one(channel, slot, false, site))
        return 0;
    struct send_batch batch = {.slots = slot, .count = 1};
    if (!batch.slots)
        return error_set(E_INVALID, "the slot is NULL");
    return send_all(channel, &batch, timeout_ms, CALLER(site));
}

int poold_send_many_at(poold_channel *channel, const poold_slot *slots, size_t count,
                       int timeout_ms, size_t *sent, poold_site *site)
{
    struct send_batch batch = {.slots = slots, .count = count, .progress = sent};
    if (sent)
        *sent = 0;
    return send_all(channel, &batch, timeout_ms, CALLER(site));
}
