/* Serves `peers`, which counts a channel's users or waits for a change, and `sender`. */
#include "daemon/audit/actor.h"
#include "daemon/engine/transfer.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/owners.h"

int method_peers(struct call *call)
{
    int64_t timeout_ms = get_int(call->args, "timeout_ms", -1, LIMIT_DURATION_MS, 0);
    struct transfer_request request = {.kind = TRANSFER_PEERS,
                                       .last_seen =
                                           get_uint(call->args, "after", 0, INT64_MAX, UINT64_MAX)};
    request.endpoint = argument_endpoint(call);
    struct transfer *transfer = request.endpoint ? transfer_new(call, request) : NULL;
    if (!transfer)
        return call->failure->code;
    transfer_submit(transfer, timeout_ms);
    return DEFERRED;
}

int method_sender(struct call *call)
{
    get_required(call->args, "sender");
    const struct client *client =
        owners_find((uint16_t)get_uint(call->args, "sender", 0, OWNER_DAEMON - 1, 0));
    if (call->failure->code)
        return call->failure->code;
    if (!client)
        return fail(call->failure, E_NOT_FOUND, "that sender went too long ago to be remembered");
    put_map(call->result, "sender");
    put_text(call->result, "client", client_name(client));
    put_uint(call->result, "client_id", client->id);
    put_identity(call->result, client);
    put_end(call->result);
    return 0;
}
