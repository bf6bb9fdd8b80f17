#include "daemon/engine/message_keys.h"

#include <inttypes.h>

#include "daemon/model/handle.h"
#include "proto/channel/calls.h"
#include "proto/ledger/handoff.h"

bool envelope_from_request(struct reader from, struct envelope *out)
{
    msgpack_object_bin header = get_bytes(from, "header");
    envelope_init(out);
    out->flags = get_bool(from, "empty") ? ENVELOPE_EMPTY : 0;
    out->call = get_uint(from, "call", 1, CALL_ID_MAX, 0);
    if (header.size > LIMIT_HEADER && !from.failure->code)
        fail(from.failure, E_LIMIT, "the header has %" PRIu32 " bytes, and may have %d",
             header.size, LIMIT_HEADER);
    if (header.size && !from.failure->code) {
        out->header_size = header.size;
        memcpy(out->header, header.ptr, header.size);
    }
    return out->header_size || out->flags || out->call;
}

void envelope_of_received(uint64_t handle, struct envelope *out)
{
    const struct pool *pool = pool_of_handle(handle);
    envelope_init(out);
    if (pool)
        envelope_read(&pool->ledger, handle_as_sent(&pool->ledger, handle), out);
}

void put_message_details(struct writer *writer, uint64_t handle, uint64_t sequence)
{
    const struct pool *pool = pool_of_handle(handle);
    struct envelope envelope;
    envelope_of_received(handle, &envelope);
    put_map(writer, NULL);
    if (pool)
        put_uint(writer, "sender", message_sender(&pool->ledger, handle));
    if (sequence)
        put_uint(writer, "sequence", sequence);
    if (envelope.header_size)
        put_bytes(writer, "header", envelope.header, envelope.header_size);
    if (envelope.sent_ns)
        put_int(writer, "sent_ns", envelope.sent_ns);
    if (envelope.call)
        put_uint(writer, "call", envelope.call & CALL_ID_MAX);
    if (envelope.flags & ENVELOPE_EMPTY)
        put_bool(writer, "empty", true);
    put_end(writer);
}

uint64_t peers_changes(const struct channel *channel)
{
    return peer_counts_changes(channel->peers[false]) + peer_counts_changes(channel->peers[true]);
}

void put_peers(struct writer *writer, const struct channel *channel)
{
    put_uint(writer, "changes", peers_changes(channel));
    for (int sends = 0; sends < 2; sends++) {
        put_map(writer, sends ? "senders" : "receivers");
        put_uint(writer, "present", channel->peers[sends].present);
        put_uint(writer, "closed", channel->peers[sends].closed);
        put_uint(writer, "died", channel->peers[sends].died);
        put_end(writer);
    }
}
