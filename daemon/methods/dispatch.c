#include "daemon/methods/dispatch.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/failure.h"
#include "daemon/base/spare_fds.h"
#include "daemon/base/timer.h"
#include "daemon/engine/journals.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/postpone.h"
#include "daemon/net/call.h"
#include "daemon/net/connection.h"
#include "daemon/net/reply.h"
#include "proto/base/clock.h"

#define ZONE_BYTES 8192

struct method {
    const char *name;
    size_t length;
    int (*serve)(struct call *call);
    unsigned traits;
};

static const struct method methods[] = {
#define X(name, traits) {#name, sizeof #name - 1, method_##name, traits},
    METHOD_MAP(X)
#undef X
};

static const struct method *find_method(const msgpack_object *name, struct failure *failure)
{
    size_t length = name->type == MSGPACK_OBJECT_STR ? name->via.str.size : 0;
    for (size_t i = 0; i < sizeof methods / sizeof methods[0]; i++)
        if (methods[i].length == length && memcmp(name->via.str.ptr, methods[i].name, length) == 0)
            return &methods[i];
    if (name->type != MSGPACK_OBJECT_STR)
        fail(failure, E_INVALID, "the method must be text");
    else
        fail(failure, E_UNKNOWN_METHOD, "poold %s has no method \"%.*s\"", POOLD_VERSION,
             (int)(name->via.str.size < 64 ? name->via.str.size : 64), name->via.str.ptr);
    return NULL;
}

static int serve(struct call *call, const msgpack_object *name, const msgpack_object *params)
{
    const struct method *method = find_method(name, call->failure);
    if (!method)
        return call->failure->code;
    if (params->type != MSGPACK_OBJECT_ARRAY || params->via.array.size > 1)
        return fail(call->failure, E_INVALID, "the parameters must be [] or [{...}]");
    call->args = reader_of(params->via.array.size ? params->via.array.ptr : NULL, "arguments",
                           call->failure);
    /* A client that stops waiting sends this, so that it can rely on nothing having happened. */
    int64_t not_after = get_int(call->args, "not_after", 0, NEVER, NEVER);
    if (call->failure->code)
        return call->failure->code;
    if (not_after != NEVER && !call->intent && clock_ms() > not_after)
        return fail(call->failure, E_TIMEOUT, "the daemon came to the request too late");

    if (method->traits & AFTER_HELLO && !call->client->owner)
        return fail(call->failure, E_INVALID, "\"hello\" must come before \"%s\"", method->name);
    if (method->traits & ADMIN && client_check_admin(call->client, method->name, call->failure))
        return call->failure->code;
    /* A client that has gone may have left thousands of questions in its socket. */
    if (method->traits & (REPORT | ASKS) &&
        (!call->wants_reply || connection_is_unheard(call->client->connection)))
        return fail(call->failure, E_DISCONNECTED, "nobody reads the reply");
    if (call->client->is_tool)
        spare_fds_lend(REQUEST_FDS);
    if (method->traits & (REPORT | ADMIN))
        journals_collect_all();
    tick_wake();
    call->is_report = method->traits & REPORT;
    bool is_repeated = call->intent;
    int outcome = method->serve(call);
    bool is_gone = outcome == E_NOT_FOUND || outcome == E_INVALID;
    return is_repeated && is_gone && method->traits & REMOVES ? 0 : outcome;
}

static postponed_fn serve_message;

static void answer(struct call *call, const msgpack_object *name, const msgpack_object *params)
{
    struct failure failure;
    struct writer reply;
    failure.code = 0;
    reply_begin(&reply, call->id);
    call->failure = &failure;
    call->result = &reply;

    const struct intent *inherited = call->intent;
    int outcome = serve(call, name, params);
    if (outcome == E_LATER) {
        if (call->intent != inherited) {
            intent_free(call->intent);
            call->intent = NULL;
        }
        outcome = call_postpone(call, serve_message);
    }
    if (outcome < 0) {
        writer_free(&reply);
        descriptors_close(&call->fds);
        reply_error(&reply, call->id, outcome, failure.message, call->error_fields);
    } else if (outcome != DEFERRED) {
        reply_finish(&reply);
    }
    if (outcome != DEFERRED && call->wants_reply)
        reply_send(call->client, call->id, &reply, call->is_report, &call->fds);
    call_end_intent(call->intent, call->client);
    descriptors_close(&call->fds);
    spare_fds_keep();
    free(call->error_fields);
    writer_free(&reply);
    call->failure = call->args.failure = NULL;
    call->result = NULL;
}

static bool is_uint(const msgpack_object *object, uint64_t least, uint64_t most)
{
    return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 >= least &&
           object->via.u64 <= most;
}

static void route(struct call call, const msgpack_object *message)
{
    struct client *client = call.client;
    uint32_t size = message->type == MSGPACK_OBJECT_ARRAY ? message->via.array.size : 0;
    const msgpack_object *items = size ? message->via.array.ptr : NULL;
    if (size == 4 && is_uint(&items[0], 0, 0) && is_uint(&items[1], 0, UINT32_MAX)) {
        call.id = (uint32_t)items[1].via.u64;
        call.wants_reply = true;
        if (*client->token && !call.intent) {
            client_note_id(client, call.id);
            call.intent = intent_take_inherited(client, call.id);
        }
        answer(&call, &items[2], &items[3]);
    } else if (size == 3 && is_uint(&items[0], 2, 2)) {
        answer(&call, &items[1], &items[2]);
    } else {
        connection_abort(client->connection, E_PROTOCOL,
                         "expected a msgpack-RPC request, [0, id, method, [{...}]]");
    }
}

/* The message has passed frame_scan(), so unpacking it can fail only for lack of memory. */
static void serve_message(struct client *client, const char *bytes, size_t size,
                          struct intent *intent)
{
    static msgpack_zone *zone;
    if (!zone)
        zone = msgpack_zone_new(ZONE_BYTES);
    msgpack_object message;
    size_t offset = 0;
    if (zone && msgpack_unpack(bytes, size, &offset, zone, &message) == MSGPACK_UNPACK_SUCCESS)
        route((struct call){.client = client, .intent = intent, .bytes = bytes, .size = size},
              &message);
    else
        connection_abort(client->connection, E_SYSTEM, NO_MEMORY_TEXT);
    if (zone)
        msgpack_zone_clear(zone);
}

void dispatch(struct client *client, const char *bytes, size_t size)
{
    serve_message(client, bytes, size, NULL);
}
