/* Serves `hello`, `resume`, `goodbye`, `ping`, and `ring`, a direct client's notification. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/failure.h"
#include "daemon/base/machine.h"
#include "daemon/base/spare_fds.h"
#include "daemon/base/timer.h"
#include "daemon/engine/reaper.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/caches.h"
#include "daemon/model/owners.h"
#include "daemon/net/connection.h"
#include "proto/base/clock.h"

/* A token starts with the instance, so that a daemon can tell one that it never issued. */
#define INSTANCE_FORMAT "%016" PRIx64 "-"

static int admit(struct call *call, const char *name, bool wants_journal, bool wants_token)
{
    struct client *client = call->client;
    if (wants_journal) {
        if (reply_admit_fds(call->result, client, 1, 0, call->failure))
            return call->failure->code;
        int fd = sites_open_journal(&client->sites, call->failure);
        if (fd < 0)
            return fd;
        call->fds.fds[call->fds.count++] = fd;
    }
    client_identify(client, name);
    if (wants_token)
        snprintf(client->token, sizeof client->token, INSTANCE_FORMAT "%016" PRIx64 "%016" PRIx64,
                 totals->instance, machine_random(), machine_random());
    client->last_id = call->id;
    return client_store(client, call->failure);
}

int method_hello(struct call *call)
{
    struct client *client = call->client;
    char buffer[LIMIT_NAME + 1];
    get_required(call->args, "version");
    uint64_t newest = get_uint(call->args, "version", 0, UINT32_MAX, 0);
    uint64_t oldest = get_uint(call->args, "min_version", 0, newest, newest);
    uint64_t layout = get_uint(call->args, "journal", 0, UINT32_MAX, 0);
    bool wants_token = get_bool(call->args, "resumable");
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

    client->is_tool = name && strcmp(name, "poolctl") == 0 && client_is_admin(client);
    if (client_check_room(client, true, call->failure) || owners_assign(client, call->failure))
        return call->failure->code;
    if (!client->user) /* an administrator, whose connection may have taken the last free one */
        spare_fds_lend(REQUEST_FDS);
    if (admit(call, name, layout == LAYOUT_VERSION, wants_token)) {
        memset(client->token, 0, sizeof client->token);
        owners_unassign(client);
        return call->failure->code;
    }

    put_uint(call->result, "version", PROTOCOL_VERSION);
    put_text(call->result, "daemon_version", POOLD_VERSION);
    put_uint(call->result, "client_id", client->id);
    if (wants_token) {
        put_text(call->result, "token", client->token);
        put_bool(call->result, "kept", fd_store_is_present());
    }
    if (call->fds.count) {
        put_uint(call->result, "owner", client->owner);
        put_int(call->result, "clock_ms", clock_ms());
        put_array(call->result, "fds");
        put_text(call->result, NULL, "journal");
        put_end(call->result);
    }
    return 0;
}

static struct client *find_detached(struct call *call, const char *token)
{
    char instance[LIMIT_TOKEN + 1];
    snprintf(instance, sizeof instance, INSTANCE_FORMAT, totals->instance);
    if (call->failure->code)
        return NULL;
    if (call->client->owner || !list_is_empty(&call->client->calls))
        return fail_null(call->failure, E_INVALID,
                         "\"resume\" must be a connection's first request");
    if (call->client->is_beyond_limit && client_check_room(call->client, false, call->failure))
        return NULL;
    struct client *client = reaper_take_detached(token);
    if (!client && strncmp(token, instance, strlen(instance)) != 0)
        fail(call->failure, E_RESTARTED, "%s", error_text(E_RESTARTED));
    else if (!client)
        fail(call->failure, E_DISCONNECTED,
             "the daemon has ended this client's connection; connect again");
    return client;
}

/* A refusal ends the connection, since the requests that follow were meant for the old client. */
int method_resume(struct call *call)
{
    char token[LIMIT_TOKEN + 1] = "";
    get_required(call->args, "token");
    get_text(call->args, "token", token, sizeof token);
    msgpack_object_array unanswered = get_array(call->args, "unanswered", LIMIT_UNANSWERED);
    const msgpack_object *names_last = get_object(call->args, "last_id");
    uint32_t last_id = (uint32_t)get_uint(call->args, "last_id", 0, UINT32_MAX, 0);
    struct client *client = find_detached(call, token);
    if (!client) {
        connection_abort(call->client->connection, call->failure->code, call->failure->message);
        return call->failure->code;
    }
    connection_give(call->client->connection, client);
    call->client = client;
    if (names_last)
        client_note_id(client, last_id);
    intents_end_except(client, unanswered);
    put_text(call->result, "daemon_version", POOLD_VERSION);
    put_uint(call->result, "client_id", client->id);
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
    put_int(call->result, "uptime_ms", daemon_uptime_ms());
    return 0;
}

int method_ring(struct call *call)
{
    if (get_object(call->args, "endpoint")) {
        struct endpoint *endpoint = argument_endpoint(call);
        if (!endpoint)
            return call->failure->code;
        caches_end_circuit(&endpoint->channel->view);
        channel_schedule(endpoint->channel);
        return 0;
    }
    struct attachment *attachment = argument_attachment(call);
    if (!attachment)
        return call->failure->code;
    pool_schedule(attachment->pool);
    return 0;
}
