#include "client/src/channel/send.h"

#include "client/src/base/tsan.h"
#include "client/src/channel/circuit_opening.h"
#include "client/src/channel/fast_path.h"
#include "client/src/channel/message.h"
#include "client/src/channel/wait.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/handoff.h"
#include "proto/base/clock.h"

#define REQUEST_MESSAGES 256

static struct slot_message message_at(const struct send_batch *batch, size_t position)
{
    const poold_slot *slot = &batch->slots[position];
    return (struct slot_message){slot->handle, slot->size, slot->tag, batch->reuses_tag};
}

static void put_envelope(struct writer *request, const struct envelope *envelope)
{
    put_bytes(request, "header", envelope->header, envelope->header_size);
    put_bool(request, "empty", envelope->flags & ENVELOPE_EMPTY);
    if (envelope->call)
        put_uint(request, "call", envelope->call);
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
    if (batch->envelope)
        put_envelope(&exchange.request, batch->envelope);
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

static int send_directly(struct channel_call *call, struct send_batch *batch, poold_pool *pool,
                         bool *is_full)
{
    TSAN_HIDE();
    struct slot_message message = message_at(batch, batch->sent);
    struct envelope bare, *envelope = batch->envelope;
    struct ledger_context context;
    if (channel_flags(call->context.view) & CHANNEL_TIMESTAMPS) {
        envelope_init(&bare);
        envelope = envelope ? envelope : &bare;
        envelope->sent_ns = clock_ns(CLOCK_MONOTONIC) + pool->client->clock_offset_ms * 1000000;
    }
    int error = envelope && !pool->ledger.envelopes ? envelopes_map(pool->client, pool->id) : 0;
    if (error ||
        (error = call->context.context_for(&call->context, message.handle, true, &context)))
        return error;
    call->context.envelope = envelope;
    error = channel_send(&call->context, &context, &message);
    call->context.envelope = NULL;
    if (error == ASK_DAEMON)
        return error;
    *is_full = error == E_TIMEOUT;
    batch->sent += !error;
    return handoff_finish_direct(pool, &message, error);
}

static int send_next(struct channel_call *call, struct send_batch *batch, bool *is_full)
{
    size_t before = batch->sent;
    circuit_note_sender(call->channel);
    bool had_circuit = channel_circuit(call->context.view);
    if (had_circuit) {
        size_t sent = batch->envelope ? CIRCUIT_UNFIT
                                      : circuit_send(call->channel, batch->slots + before,
                                                     batch->count - before, call->caller.site);
        if (sent != CIRCUIT_UNFIT) {
            batch->sent += sent;
            *is_full = !sent;
            return sent ? 0 : E_TIMEOUT;
        }
        channel_end_circuit(call->channel);
    }
    if (!batch->reuses_tag && !batch->envelope)
        batch->sent += fast_send(call->channel, batch->slots + before, batch->count - before,
                                 call->caller.site);
    if (batch->sent > before || (!had_circuit && channel_circuit(call->context.view)))
        return 0;
    poold_pool *pool = handle_direct_pool(call->channel->client, batch->slots[before].handle);
    int error = channel_check_servers(call->channel);
    if (error)
        return error;
    channel_begin_send(call->context.view);
    if (pool && !(channel_flags(call->context.view) & CHANNEL_HISTORY) &&
        (error = send_directly(call, batch, pool, is_full)) != ASK_DAEMON)
        return error;
    return send_through_daemon(call, batch, is_full);
}

int send_all(poold_channel *channel, struct send_batch *batch, int timeout_ms, struct caller caller)
{
    /* A wait would detect a restart, but a broadcast or a queue that drops or fails never waits. */
    int error = channel_detect_restart(channel, false);
    if (error)
        return error;
    struct channel_call call = channel_call_begin(channel, caller);
    struct channel_wait waiting;
    error = channel_wait_begin(channel, AWAIT_ROOM, timeout_ms, &waiting);
    waiting.wait.abandon = batch->abandon;
    waiting.wait.context = batch->context;
    while (!error && batch->sent < batch->count) {
        size_t before = batch->sent;
        bool is_full = false;
        while (!error && batch->sent < batch->count)
            error = send_next(&call, batch, &is_full);
        if (batch->sent > before && channel->sends) /* a reply has woken its caller already */
            channel_wake_receivers(&call.context);
        if (batch->progress)
            *batch->progress = batch->sent;
        if (is_full)
            error = channel_wait(channel, &waiting);
    }
    if (error != E_FORKED && channel->view.mode != MODE_SERVICE)
        channel_rearm(channel, &channel->poller);
    return error;
}
