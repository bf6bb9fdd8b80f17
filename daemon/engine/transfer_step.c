#include "daemon/engine/transfer_step.h"

#include "daemon/engine/handoff.h"
#include "daemon/engine/max_held.h"
#include "daemon/engine/message_keys.h"
#include "daemon/engine/service.h"
#include "daemon/model/envelopes.h"
#include "proto/base/clock.h"
#include "proto/channel/calls.h"

/* A library keeps its own table of calls. The daemon keeps a protocol client's, and has the call
 * that a transfer is about in its intent's `value`. */
static bool is_protocol_caller(const struct endpoint *endpoint)
{
    return endpoint->sends && endpoint_has_own_ring(endpoint) && !endpoint->layout;
}

static int prepare_call(struct transfer *transfer, uint64_t request)
{
    const struct endpoint *endpoint = transfer->request.endpoint;
    if (!endpoint->sends) {
        transfer->envelope.flags |= ENVELOPE_REPLY;
        return 0;
    }
    if (!endpoint->channel->peers[false].present)
        return E_NO_SERVER;
    if (is_protocol_caller(endpoint))
        transfer->pending.intent->value = transfer->envelope.call =
            service_begin_call(endpoint, request);
    return transfer->envelope.call ? 0 : E_BUSY;
}

static int prepare_envelope(struct transfer *transfer, struct daemon_channel_context *daemon,
                            struct pool *pool, struct failure *failure)
{
    const struct channel *channel = transfer->request.endpoint->channel;
    if (envelopes_create(pool, failure))
        return failure->code = E_SYSTEM;
    if (channel->timestamp_users)
        transfer->envelope.sent_ns = clock_ns(CLOCK_MONOTONIC);
    daemon->base.envelope = &transfer->envelope;
    if (channel->view.mode == MODE_SERVICE)
        return prepare_call(transfer, transfer->messages[transfer->done].handle);
    if (channel_is_broadcast(&channel->view))
        intent_keep_envelope(daemon->intent, &transfer->envelope);
    return 0;
}

int transfer_send_next(struct transfer *transfer, struct daemon_channel_context *daemon,
                       struct failure *failure)
{
    const struct slot_message *message = &transfer->messages[transfer->done];
    struct ledger_context context;
    int error = handoff_context(daemon->client, message->handle, transfer->request.site, &context);
    if (!error && transfer->request.has_envelope)
        error = prepare_envelope(transfer, daemon, context_pool(&context), failure);
    if (!error) {
        intent_begin_giving(daemon->intent, STEP_SEND, &context, message);
        error = channel_send(&daemon->base, &context, message);
    }
    return handoff_finish(daemon->client, daemon->intent, message->handle, error);
}

/* Returns the error that an empty ring means. Ask before reading the ring. */
static int error_if_empty(const struct endpoint *endpoint, uint64_t *failed_call)
{
    const struct channel_view *view = &endpoint->channel->view;
    if (is_protocol_caller(endpoint) && (*failed_call = call_find_failed(view, endpoint->ring)))
        return E_NO_SERVER;
    return endpoint->wants_no_sender && senders_are_gone(view, endpoint->watch) ? E_NO_SENDER
                                                                                : E_TIMEOUT;
}

int transfer_receive_next(struct transfer *transfer, struct daemon_channel_context *daemon)
{
    const struct endpoint *endpoint = transfer->request.endpoint;
    struct slot_message *message = &transfer->messages[transfer->done];
    struct intent *intent = daemon->intent;
    uint64_t failed_call = 0;
    if (intent->value) /* the previous daemon did all but report it */
        return E_NO_SERVER;
    if (!max_held_room(endpoint))
        return E_QUOTA;
    if (is_protocol_caller(endpoint) && !transfer->done)
        service_drop_unwanted_replies(endpoint->channel, endpoint->ring);
    int empty_error = error_if_empty(endpoint, &failed_call);
    if (transfer->request.has_envelope)
        daemon->position = &intent->handles[transfer->request.count + transfer->done];
    int error = channel_receive(&daemon->base, endpoint->ring, message);
    intent_end_step(intent, !error);
    if (!error) {
        handoff_count_arrival(daemon->client, message->handle);
        max_held_count_arrival(endpoint, message->handle);
    }
    if (error == E_TIMEOUT && !transfer->done)
        intent->value = failed_call;
    return error == E_TIMEOUT ? empty_error : error;
}

void transfer_settle_calls(const struct transfer *transfer, int error)
{
    const struct endpoint *endpoint = transfer->request.endpoint;
    const struct channel_view *view = &endpoint->channel->view;
    struct envelope envelope;
    if (view->mode != MODE_SERVICE || transfer->request.kind == TRANSFER_PEERS)
        return;
    if (error && transfer->pending.intent->value)
        call_end(view, transfer->pending.intent->value);
    for (size_t i = 0; transfer->request.kind == TRANSFER_RECEIVE && i < transfer->done; i++) {
        envelope_of_received(transfer->messages[i].handle, &envelope);
        if (!endpoint->sends)
            call_mark_taken(view, envelope.call, endpoint->client->owner);
        else if (is_protocol_caller(endpoint) && call_ring(envelope.call) == endpoint->ring)
            call_end(view, envelope.call);
    }
}
