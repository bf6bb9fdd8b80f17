#include "client/src/channel/message.h"

#include "client/src/base/tsan.h"
#include "client/src/slots/release.h"
#include "proto/channel/calls.h"

static_assert(POOLD_MAX_HEADER == LIMIT_HEADER, "the public header has the same limit");

int envelope_of_message(const poold_message *message, struct envelope *out)
{
    if (!message)
        return error_set(E_INVALID, "the message is NULL");
    if (message->header_size > LIMIT_HEADER)
        return error_format(E_LIMIT, "the header has %zu bytes, and may have %d",
                            message->header_size, LIMIT_HEADER);
    envelope_init(out);
    out->flags = message->slot.handle ? 0 : ENVELOPE_EMPTY;
    out->header_size = (uint32_t)message->header_size;
    memcpy(out->header, message->header, message->header_size);
    return 0;
}

static int ask_for_envelopes(poold_pool *pool)
{
    struct exchange exchange;
    pool_begin_exchange(pool, &exchange, "envelopes");
    forks_hold();
    int error = client_run_for_fds(pool->client, &exchange);
    if (!error && !(error = exchange_check_fds(&exchange, 1))) {
        pool->ledger.envelopes =
            mapping_of_file(exchange.fds.fds[0], envelopes_size(&pool->ledger), 0, ACCESS_WRITE);
        error = pool->ledger.envelopes ? 0 : E_SYSTEM;
    }
    descriptors_close(&exchange.fds);
    forks_allow();
    exchange_end(&exchange);
    return error;
}

int envelopes_map(poold_client *client, unsigned pool_id)
{
    TSAN_HIDE();
    pthread_mutex_lock(&client->catalog_lock);
    poold_pool *pool = client->pools[pool_id];
    int error = pool && !pool->ledger.envelopes ? ask_for_envelopes(pool) : 0;
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

/* The header has been copied already. */
static void finish_reading(poold_client *client, const struct envelope *envelope,
                           poold_message *message)
{
    message->keep = 0;
    message->call = envelope->call & CALL_ID_MAX;
    message->sent_ns =
        envelope->sent_ns ? envelope->sent_ns - client->clock_offset_ms * 1000000 : 0;
    message->header_size = envelope->header_size;
    if (!(envelope->flags & ENVELOPE_EMPTY))
        return;
    release_unhooked(client, message->slot.handle, 0);
    message->slot = (poold_slot){.tag = message->slot.tag};
}

void message_read_direct(const poold_channel *channel, uint64_t position, poold_message *message)
{
    poold_client *client = channel->client;
    const struct ledger *ledger = &client->pools[handle_pool(message->slot.handle)]->ledger;
    struct envelope envelope;
    envelope_read_apart(ledger, handle_as_sent(ledger, message->slot.handle), &envelope,
                        message->header);
    /* This comes before any release, which would make the request look lost. */
    if (channel->view.mode == MODE_SERVICE && !channel->sends)
        call_mark_taken(&channel->view, envelope.call, client->owner);
    message->sender = message_sender(ledger, message->slot.handle);
    message->sequence =
        ring_number(&channel->view, channel_own_ring(channel), position) - channel->first_position;
    finish_reading(client, &envelope, message);
}

void message_read_brokered(poold_client *client, struct exchange *exchange, poold_message *message)
{
    msgpack_object_array all = get_array(exchange->result, "details", 1);
    struct reader details = {NULL, &exchange->failure};
    struct envelope envelope;
    if (all.size)
        details = reader_of(all.ptr, "details", &exchange->failure);
    msgpack_object_bin header = get_bytes(details, "header");
    envelope.flags = get_bool(details, "empty") ? ENVELOPE_EMPTY : 0;
    envelope.call = get_uint(details, "call", 0, CALL_ID_MAX, 0);
    envelope.sent_ns = get_int(details, "sent_ns", 0, INT64_MAX, 0);
    envelope.header_size = header.size <= LIMIT_HEADER ? header.size : 0;
    if (envelope.header_size)
        memcpy(message->header, header.ptr, header.size);
    message->sender = (uint32_t)get_uint(details, "sender", 0, UINT16_MAX, 0);
    message->sequence = get_uint(details, "sequence", 0, UINT64_MAX, 0);
    finish_reading(client, &envelope, message);
}
