/* Serves `send`, `recv`, `latest` and `call_cancel`, and `envelopes` for direct clients. */
#include "daemon/base/failure.h"
#include "daemon/engine/channel_history.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/message_keys.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/transfer.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/envelopes.h"
#include "daemon/model/handle.h"
#include "proto/channel/calls.h"
#include "proto/ledger/deadline.h"

/* Each end of a service both sends and receives. */
static struct transfer_request read_request(struct call *call, enum transfer_kind kind,
                                            size_t count)
{
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct endpoint *endpoint = argument_endpoint(call);
    bool is_service = endpoint && endpoint->channel->view.mode == MODE_SERVICE;
    if (endpoint && !is_service && endpoint->sends != (kind == TRANSFER_SEND))
        fail(call->failure, E_INVALID, "this endpoint of channel \"%s\" was opened to %s",
             endpoint->channel->name, endpoint->sends ? "send" : "receive");
    return (struct transfer_request){.kind = kind,
                                     .endpoint = endpoint,
                                     .site = site,
                                     .count = count,
                                     .has_envelope = is_service};
}

static int check_call(struct call *call, const struct transfer_request *request, uint64_t id)
{
    const struct endpoint *endpoint = request->endpoint;
    if (endpoint->channel->view.mode != MODE_SERVICE)
        return id ? fail(call->failure, E_INVALID, "\"call\" is only for a service") : 0;
    if (request->count != 1)
        return fail(call->failure, E_INVALID, "a request or a reply is one slot");
    if (!endpoint->sends && !id)
        return fail(call->failure, E_INVALID, "a reply needs its request's \"call\"");
    return 0;
}

/* A transfer cannot be started again, so it is here that a send waits for the fd store. */
static int await_envelopes(struct call *call, msgpack_object_array slots)
{
    struct failure failure;
    for (uint32_t i = 0; i < slots.size; i++) {
        uint64_t handle =
            message_from_request(reader_of(&slots.ptr[i], "slots", call->failure)).handle;
        struct pool *pool = pool_of_handle(handle);
        if (pool && !pool->ledger.envelopes && client_holds(call->client, handle) &&
            envelopes_create(pool, &failure) == E_LATER)
            return fail(call->failure, E_LATER, "%s", failure.message);
    }
    return 0;
}

int method_send(struct call *call)
{
    struct envelope envelope;
    bool has_envelope = envelope_from_request(call->args, &envelope);
    int64_t timeout_ms = get_int(call->args, "timeout_ms", -1, LIMIT_DURATION_MS, 0);
    msgpack_object_array slots = get_array(call->args, "slots", LIMIT_TRANSFER_BATCH);
    if (!get_object(call->args, "slots"))
        slots = (msgpack_object_array){1, (msgpack_object *)call->args.map};
    /* The slots are read twice, so that a malformed request sends nothing. */
    for (uint32_t i = 0; i < slots.size; i++)
        message_from_request(reader_of(slots.ptr ? &slots.ptr[i] : NULL, "slots", call->failure));
    struct transfer_request request = read_request(call, TRANSFER_SEND, slots.size);
    if (!request.endpoint || call->failure->code || check_call(call, &request, envelope.call))
        return call->failure->code;
    request.has_envelope |= has_envelope || request.endpoint->channel->timestamp_users;
    if (request.has_envelope && await_envelopes(call, slots))
        return call->failure->code;
    struct transfer *transfer = transfer_new(call, request);
    if (!transfer)
        return call->failure->code;
    memcpy(&transfer->envelope, &envelope, ENVELOPE_FIELDS_SIZE + envelope.header_size);
    for (uint32_t i = 0; i < slots.size; i++)
        transfer->messages[i] =
            message_from_request(reader_of(&slots.ptr[i], "slots", call->failure));
    transfer_submit(transfer, timeout_ms);
    return DEFERRED;
}

int method_recv(struct call *call)
{
    int64_t timeout_ms = get_int(call->args, "timeout_ms", -1, LIMIT_DURATION_MS, 0);
    bool wants_details = get_bool(call->args, "details");
    struct transfer_request request = read_request(
        call, TRANSFER_RECEIVE, get_uint(call->args, "count", 1, LIMIT_TRANSFER_BATCH, 1));
    request.has_envelope |= wants_details;
    struct transfer *transfer = call->failure->code ? NULL : transfer_new(call, request);
    if (!transfer)
        return call->failure->code;
    transfer_submit(transfer, timeout_ms);
    return DEFERRED;
}

int method_call_cancel(struct call *call)
{
    get_required(call->args, "call");
    uint64_t id = get_uint(call->args, "call", 1, CALL_ID_MAX, 0);
    const struct endpoint *endpoint = argument_endpoint(call);
    if (!endpoint)
        return call->failure->code;
    if (!endpoint->sends || !endpoint_has_own_ring(endpoint) || call_ring(id) != endpoint->ring)
        return fail(call->failure, E_INVALID, "that is no call of this endpoint's");
    call_end(&endpoint->channel->view, id);
    return 0;
}

/* The reference is the daemon's until the intent names it, so a repeated request finds it. */
static int copy_latest(struct call *call, struct channel *channel, uint16_t site)
{
    uint64_t handle = 0, *copy = &call->intent->handles[0];
    struct pool *pool = history_find(channel, 0, &handle);
    if (!channel->settings.history)
        return fail(call->failure, E_NOT_FOUND, "channel \"%s\" keeps no history", channel->name);
    if (!pool)
        return fail(call->failure, E_TIMEOUT, "channel \"%s\" has no message yet", channel->name);
    if (handoff_unopened_pool(call->client, pool, handle))
        return call_fail_for_unopened(call, pool);
    if (history_copy(pool, handle, copy, call->failure))
        return call->failure->code;
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = handle_index(ledger, *copy);
    uint64_t word = ledger_word(ledger, index);
    uint64_t held = word_with(word, call->client->owner, SLOT_HELD);
    record_acquire(ledger, &ledger->records[index], held, site_handed(site));
    call->intent->value = *copy;
    store_order();
    ledger_swap(ledger, index, word, held);
    if (pool->settings.ttl_ms) {
        struct ledger_context context = pool_context(pool, call->client, site);
        slot_set_lifetime(&context, *copy, 0);
    }
    return 0;
}

int method_latest(struct call *call)
{
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    get_required(call->args, "channel");
    struct channel *channel = argument_channel(call);
    const struct intent *intent = call_begin_intent(call, 1);
    if (!intent || (!client_holds(call->client, intent->value) && copy_latest(call, channel, site)))
        return call->failure->code;
    grant_put_slots(call->result, &intent->value, 1, true, false);
    put_array(call->result, "details");
    put_message_details(call->result, intent->value, 0);
    put_end(call->result);
    return 0;
}

int method_envelopes(struct call *call)
{
    uint64_t receipt = get_uint(call->args, "receipt", 0, UINT64_MAX, 0);
    const struct attachment *attachment = argument_attachment(call);
    if (!attachment)
        return call->failure->code;
    struct pool *pool = attachment->pool;
    if (!attachment->direct)
        return fail(call->failure, E_DENIED, "only a direct client maps a pool's envelopes");
    if (envelopes_create(pool, call->failure))
        return call->failure->code;
    return call_pass_copies(call, &(struct named_fd){"envelopes", pool->envelope_memory.fd}, 1,
                            receipt);
}
