#include "daemon/engine/transfer.h"

#include <inttypes.h>

#include "daemon/audit/findings.h"
#include "daemon/base/timer.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/message_keys.h"
#include "daemon/model/caches.h"

static void describe(const struct transfer *transfer, int error, struct failure *failure)
{
    const struct endpoint *endpoint = transfer->request.endpoint;
    const char *name = endpoint->channel->name;
    const char *const stayed[] = {"empty", "full", "as it was"};
    bool sends = transfer->request.kind == TRANSFER_SEND;
    if (error == E_TIMEOUT)
        fail(failure, error, "channel \"%s\" stayed %s", name, stayed[transfer->request.kind]);
    else if (error == E_QUOTA)
        fail(failure, error,
             "this subscriber of channel \"%s\" holds its max_held of %" PRIu32
             "; release one first",
             name, endpoint_max_held(endpoint));
    else if (error == E_BUSY && endpoint_has_own_ring(endpoint) && sends)
        fail(failure, E_LIMIT, "a caller may have %d calls in flight", LIMIT_CALLS);
    else if (error == E_FULL || error == E_NO_SERVER || error == E_INTERRUPTED || !sends)
        fail(failure, error, "channel \"%s\": %s", name, error_text(error));
    else
        fail_for_message(failure, error, &transfer->messages[transfer->done]);
}

static void put_received(struct writer *keys, const struct transfer *transfer)
{
    const struct endpoint *endpoint = transfer->request.endpoint;
    const uint64_t *positions = transfer->pending.intent->handles + transfer->request.count;
    put_uint(keys, "dropped", endpoint_dropped(endpoint));
    put_array(keys, "slots");
    for (size_t i = 0; i < transfer->done; i++)
        put_granted_slot(keys, transfer->messages[i].handle, true, false);
    put_end(keys);
    if (!transfer->request.has_envelope)
        return;
    put_array(keys, "details");
    for (size_t i = 0; i < transfer->done; i++)
        put_message_details(
            keys, transfer->messages[i].handle,
            ring_number(&endpoint->channel->view, endpoint_ring(endpoint), positions[i]) -
                endpoint->first_position);
    put_end(keys);
}

/* Replies, and frees the transfer. A receive that got anything has succeeded. `failure` is filled
 * here, unless it has been already. */
static void finish_with(struct transfer *transfer, int error, const struct pool *unopened,
                        struct failure *failure)
{
    const struct endpoint *endpoint = transfer->request.endpoint;
    uint64_t call = transfer->pending.intent->value;
    struct writer keys;
    writer_init(&keys);
    put_damage(&keys, endpoint->client);
    if (transfer->request.kind == TRANSFER_PEERS) {
        put_peers(&keys, endpoint->channel);
    } else if (transfer->request.kind == TRANSFER_SEND) {
        put_uint(&keys, "sent", transfer->done);
    } else if (transfer->done) {
        error = 0;
        put_received(&keys, transfer);
    }
    transfer_settle_calls(transfer, error);
    if (call && (!error || transfer->request.kind == TRANSFER_RECEIVE))
        put_uint(&keys, "call", call);
    if (error == E_NOT_OPEN)
        fail_for_unopened(failure, unopened, &keys);
    else if (error && !failure->code)
        describe(transfer, error, failure);

    list_remove(&transfer->in_channel);
    pending_conclude(&transfer->pending, failure, &keys);
    timer_free_with(&transfer->timer, transfer);
}

static void finish(struct transfer *transfer, int error)
{
    struct failure failure;
    failure.code = 0;
    finish_with(transfer, error, NULL, &failure);
}

/* Does what can be done now. Returns true if the transfer has been finished. */
static bool advance(struct transfer *transfer)
{
    const struct transfer_request *request = &transfer->request;
    struct channel *channel = request->endpoint->channel;
    struct daemon_channel_context daemon =
        channel_context_for(channel, request->endpoint->client, request->site);
    daemon.intent = transfer->pending.intent;
    bool sends = request->kind == TRANSFER_SEND;
    size_t before = transfer->done;
    struct failure failure;
    int error = failure.code = 0;
    if (request->kind == TRANSFER_PEERS && request->last_seen == peers_changes(channel))
        return false;
    for (; transfer->done < request->count; transfer->done++) {
        if (sends)
            error = transfer_send_next(transfer, &daemon, &failure);
        else
            error = transfer_receive_next(transfer, &daemon);
        if (error)
            break;
    }
    if (transfer->done > before && sends)
        channel_wake_receivers(&daemon.base);
    else if (transfer->done > before)
        channel_wake_senders(&daemon.base);
    if (error == E_TIMEOUT && (sends || !transfer->done))
        return false;
    finish_with(transfer, error, daemon.unopened, &failure);
    return true;
}

static void arm(const struct transfer *transfer)
{
    const struct endpoint *endpoint = transfer->request.endpoint;
    const struct channel_view *view = &endpoint->channel->view;
    if (transfer->request.kind == TRANSFER_SEND)
        doorbell_arm(channel_room_doorbell(view), WANTED_BY_DAEMON);
    else if (transfer->request.kind == TRANSFER_RECEIVE)
        doorbell_arm(ring_doorbell(channel_ring(view, endpoint_ring(endpoint))), WANTED_BY_DAEMON);
}

void transfers_serve(struct channel *channel)
{
    bool senders_wait = false;
    uint64_t empty_rings = 0;
    list_for_each(struct transfer, transfer, &channel->transfers, in_channel) {
        const struct endpoint *endpoint = transfer->request.endpoint;
        enum transfer_kind kind = transfer->request.kind;
        uint64_t ring = UINT64_C(1) << endpoint_ring(endpoint);
        if ((kind == TRANSFER_SEND && senders_wait) ||
            (kind == TRANSFER_RECEIVE && empty_rings & ring && !endpoint->wants_no_sender))
            continue;
        arm(transfer);
        if (advance(transfer))
            continue;
        senders_wait |= kind == TRANSFER_SEND;
        empty_rings |= kind == TRANSFER_RECEIVE ? ring : 0;
    }
}

static void on_timeout(uv_timer_t *timer)
{
    finish(container_of(timer, struct transfer, timer), E_TIMEOUT);
}

static void interrupt(struct pending *pending)
{
    finish(container_of(pending, struct transfer, pending), E_INTERRUPTED);
}

/* A receive has each handle, and then each position. A broadcast has its references. */
static size_t intent_room(const struct transfer_request *request)
{
    const struct channel_view *view = &request->endpoint->channel->view;
    if (request->kind != TRANSFER_SEND)
        return request->has_envelope ? 2 * request->count : request->count;
    if (!channel_is_broadcast(view) && !view->is_undecided)
        return 0;
    return request->has_envelope ? INTENT_HANDLES_WITH_ENVELOPE : LIMIT_SUBSCRIBERS;
}

struct transfer *transfer_new(struct call *call, struct transfer_request request)
{
    /* The channel may have changed since a repeated send was first asked for. */
    bool is_sent_again = call->intent && request.kind == TRANSFER_SEND;
    struct intent *intent = call_begin_intent(call, is_sent_again ? 0 : intent_room(&request));
    if (!intent)
        return NULL;
    struct transfer *transfer = pending_new(
        call, sizeof *transfer + request.count * sizeof(struct slot_message), interrupt);
    if (!transfer)
        return NULL;
    intent->channel = request.endpoint->channel->view.id;
    transfer->request = request;
    list_init(&transfer->in_channel);
    for (; transfer->done < intent->done && transfer->done < request.count; transfer->done++)
        transfer->messages[transfer->done].handle =
            request.kind == TRANSFER_SEND ? 0 : intent->handles[transfer->done];
    return transfer;
}

/* A server's reply never waits, and so has no place in the order. */
static bool is_behind_another(const struct transfer *transfer)
{
    const struct transfer_request *ours = &transfer->request;
    if (ours->kind == TRANSFER_PEERS || (ours->kind == TRANSFER_SEND && !ours->endpoint->sends))
        return false;
    list_for_each(struct transfer, other, &ours->endpoint->channel->transfers, in_channel)
        if (other->request.kind == ours->kind &&
            (ours->kind == TRANSFER_SEND ||
             endpoint_ring(other->request.endpoint) == endpoint_ring(ours->endpoint)))
            return true;
    return false;
}

void transfer_submit(struct transfer *transfer, int64_t timeout_ms)
{
    const struct transfer_request *request = &transfer->request;
    struct channel *channel = request->endpoint->channel;
    if (transfer->done && (transfer->done == request->count || request->kind != TRANSFER_SEND)) {
        finish(transfer, 0); /* the previous daemon did all but reply */
        return;
    }
    caches_end_circuit(&channel->view);
    if (is_behind_another(transfer))
        transfers_serve(channel);
    if (!is_behind_another(transfer) && advance(transfer))
        return;
    if (timeout_ms == 0) {
        finish(transfer, E_TIMEOUT);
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
        if (transfer->request.endpoint == endpoint)
            interrupt(&transfer->pending);
}
