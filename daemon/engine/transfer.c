#include "daemon/engine/transfer.h"

#include <uv.h>

#include "daemon/audit/findings.h"
#include "daemon/base/timer.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/handoff.h"

static void describe(const struct transfer *transfer, int error, struct failure *failure)
{
    const char *name = transfer->endpoint->channel->name;
    bool sends = transfer->endpoint->sends;
    if (error == E_TIMEOUT)
        fail(failure, error, "channel \"%s\" stayed %s", name, sends ? "full" : "empty");
    else if (error == E_FULL || error == E_NO_SENDER || error == E_INTERRUPTED || !sends)
        fail(failure, error, "channel \"%s\": %s", name, error_text(error));
    else
        fail_for_message(failure, error, &transfer->messages[transfer->done]);
}

/* Replies, and frees the transfer. A receive that got anything has succeeded. */
static void finish(struct transfer *transfer, int error, const struct pool *unopened)
{
    struct endpoint *endpoint = transfer->endpoint;
    struct writer keys;
    writer_init(&keys);
    put_damage(&keys, endpoint->client);
    if (endpoint->sends) {
        put_uint(&keys, "sent", transfer->done);
    } else if (transfer->done) {
        error = 0;
        put_uint(&keys, "dropped", endpoint_dropped(endpoint));
        put_array(&keys, "slots");
        for (size_t i = 0; i < transfer->done; i++)
            put_granted_slot(&keys, transfer->messages[i].handle, true, false);
        put_end(&keys);
    }
    struct failure failure;
    failure.code = 0;
    if (error == E_NOT_OPEN)
        fail_for_unopened(&failure, unopened, &keys);
    else if (error)
        describe(transfer, error, &failure);

    list_remove(&transfer->in_channel);
    pending_conclude(&transfer->pending, &failure, &keys);
    timer_free_with(&transfer->timer, transfer);
}

static int send_next(struct transfer *transfer, struct daemon_channel_context *daemon)
{
    const struct slot_message *message = &transfer->messages[transfer->done];
    struct ledger_context context;
    int error = handoff_context(daemon->client, message->handle, transfer->site, &context);
    if (!error) {
        intent_begin_giving(daemon->intent, STEP_SEND, &context, message);
        error = channel_send(&daemon->base, &context, message);
    }
    return handoff_finish(daemon->client, daemon->intent, message->handle, error);
}

static int receive_next(struct transfer *transfer, struct daemon_channel_context *daemon)
{
    const struct endpoint *endpoint = transfer->endpoint;
    struct slot_message *message = &transfer->messages[transfer->done];
    bool is_over =
        endpoint->wants_no_sender && senders_are_gone(daemon->base.view, endpoint->watch);
    int error = channel_receive(&daemon->base, endpoint->ring, message);
    intent_end_step(daemon->intent, !error);
    if (!error)
        handoff_count_arrival(daemon->client, message->handle);
    return error == E_TIMEOUT && is_over ? E_NO_SENDER : error;
}

/* Does what can be done now. Returns true if the transfer has been finished. */
static bool advance(struct transfer *transfer)
{
    struct endpoint *endpoint = transfer->endpoint;
    struct daemon_channel_context daemon =
        channel_context_for(endpoint->channel, endpoint->client, transfer->site);
    daemon.intent = transfer->pending.intent;
    size_t before = transfer->done;
    int error = 0;
    for (; transfer->done < transfer->count; transfer->done++) {
        if (endpoint->sends)
            error = send_next(transfer, &daemon);
        else
            error = receive_next(transfer, &daemon);
        if (error)
            break;
    }
    if (transfer->done > before && endpoint->sends)
        channel_wake_receivers(&daemon.base);
    else if (transfer->done > before)
        channel_wake_senders(&daemon.base);
    if (error == E_TIMEOUT && (endpoint->sends || !transfer->done))
        return false;
    finish(transfer, error, daemon.unopened);
    return true;
}

static void arm(const struct transfer *transfer)
{
    const struct endpoint *endpoint = transfer->endpoint;
    const struct channel_view *view = &endpoint->channel->view;
    doorbell_arm(endpoint->sends ? channel_room_doorbell(view)
                                 : ring_doorbell(channel_ring(view, endpoint->ring)),
                 WANTED_BY_DAEMON);
}

void transfers_serve(struct channel *channel)
{
    bool senders_wait = false;
    uint64_t empty_rings = 0;
    list_for_each(struct transfer, transfer, &channel->transfers, in_channel) {
        const struct endpoint *endpoint = transfer->endpoint;
        bool sends = endpoint->sends;
        uint64_t ring = UINT64_C(1) << endpoint->ring;
        if (sends ? senders_wait : empty_rings & ring && !endpoint->wants_no_sender)
            continue;
        arm(transfer);
        if (advance(transfer))
            continue;
        if (sends)
            senders_wait = true;
        else
            empty_rings |= ring;
    }
}

static void on_timeout(uv_timer_t *timer)
{
    finish(container_of(timer, struct transfer, timer), E_TIMEOUT, NULL);
}

static void interrupt(struct pending *pending)
{
    finish(container_of(pending, struct transfer, pending), E_INTERRUPTED, NULL);
}

struct transfer *transfer_new(struct call *call, struct endpoint *endpoint, size_t count)
{
    size_t references = endpoint->channel->view.is_broadcast ? LIMIT_SUBSCRIBERS : 0;
    struct intent *intent = call_begin_intent(call, endpoint->sends ? references : count);
    if (!intent)
        return NULL;
    struct transfer *transfer =
        pending_new(call, sizeof *transfer + count * sizeof(struct slot_message), interrupt);
    if (!transfer)
        return NULL;
    intent->channel = endpoint->channel->view.id;
    transfer->endpoint = endpoint;
    transfer->count = count;
    list_init(&transfer->in_channel);
    for (; transfer->done < intent->done && transfer->done < count; transfer->done++)
        transfer->messages[transfer->done].handle =
            endpoint->sends ? 0 : intent->handles[transfer->done];
    return transfer;
}

static bool is_behind_another(const struct transfer *transfer)
{
    const struct endpoint *ours = transfer->endpoint;
    list_for_each(struct transfer, other, &ours->channel->transfers, in_channel)
        if (other->endpoint->sends == ours->sends && other->endpoint->ring == ours->ring)
            return true;
    return false;
}

void transfer_submit(struct transfer *transfer, int64_t timeout_ms)
{
    struct channel *channel = transfer->endpoint->channel;
    if (transfer->done && (transfer->done == transfer->count || !transfer->endpoint->sends)) {
        finish(transfer, 0, NULL); /* the previous daemon did all but reply */
        return;
    }
    if (is_behind_another(transfer))
        transfers_serve(channel);
    if (!is_behind_another(transfer) && advance(transfer))
        return;
    if (timeout_ms == 0) {
        finish(transfer, E_TIMEOUT, NULL);
        return;
    }
    if (timeout_ms > 0)
        timer_start(&transfer->timer, on_timeout, (uint64_t)timeout_ms + 1);
    list_append(&channel->transfers, &transfer->in_channel);
    channel_schedule(channel);
}

void transfers_interrupt(const struct endpoint *endpoint)
{
    list_for_each(struct transfer, transfer, &endpoint->channel->transfers, in_channel)
        if (transfer->endpoint == endpoint)
            interrupt(&transfer->pending);
}
