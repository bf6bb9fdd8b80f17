/* hello, goodbye, ping, and the ring with which a direct client asks the daemon to look. */
#include <inttypes.h>
#include <unistd.h>

#include "daemon/channel/endpoint.h"
#include "daemon/clients/owners.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/pool/service.h"
#include "daemon/setup.h"
#include "proto/clock.h"

int method_hello(struct call *call)
{
    struct client *client = call->client;
    char buffer[LIMIT_NAME + 1];
    get_required(call->args, "version");
    uint64_t newest = get_uint(call->args, "version", 0, UINT32_MAX, 0);
    uint64_t oldest = get_uint(call->args, "min_version", 0, newest, newest);
    uint64_t layout = get_uint(call->args, "journal", 0, UINT32_MAX, 0);
    const char *name = get_cut_text(call->args, "name", buffer, sizeof buffer);
    if (call->failure->code)
        return call->failure->code;
    if (client->owner)
        return fail(call->failure, E_INVALID, "\"hello\" was said already");
    if (oldest > PROTOCOL_VERSION || newest < PROTOCOL_VERSION)
        return fail(call->failure, E_VERSION,
                    "the client speaks protocol versions %" PRIu64 " to %" PRIu64
                    ", and poold %s speaks version %d",
                    oldest, newest, POOLD_VERSION, PROTOCOL_VERSION);

    if (layout == LAYOUT_VERSION && !client->sites.journal) {
        int fd = sites_open_journal(&client->sites, call->failure);
        if (fd < 0)
            return fd;
        call->fds.fds[call->fds.count++] = fd;
    }
    if (owners_assign(client, call->failure))
        return call->failure->code;
    client_identify(client, name);

    put_uint(call->result, "version", PROTOCOL_VERSION);
    put_text(call->result, "daemon_version", POOLD_VERSION);
    put_uint(call->result, "client_id", client->id);
    if (call->fds.count) {
        put_uint(call->result, "owner", client->owner);
        put_int(call->result, "clock_ms", clock_ms());
        put_array(call->result, "fds");
        put_text(call->result, NULL, "journal");
        put_end(call->result);
    }
    return 0;
}

int method_goodbye(struct call *call)
{
    call->client->said_goodbye = true;
    return 0;
}

int method_ping(struct call *call)
{
    put_text(call->result, "daemon_version", POOLD_VERSION);
    put_uint(call->result, "protocol", PROTOCOL_VERSION);
    put_uint(call->result, "pid", (uint64_t)getpid());
    put_int(call->result, "uptime_ms", setup_uptime_ms());
    return 0;
}

int method_ring(struct call *call)
{
    if (get_object(call->args, "endpoint")) {
        struct endpoint *endpoint = endpoint_from_request(call);
        if (endpoint)
            channel_poke(endpoint->channel);
        return call->failure->code;
    }
    struct member *member = argument_member(call, call->args);
    if (!member)
        return call->failure->code;
    pool_poke(member->pool);
    return 0;
}
