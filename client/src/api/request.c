/* Runs any request of the protocol for the program, and returns its result as JSON. */
#include <stdlib.h>

#include "client/src/connection/output.h"
#include "client/src/model/client.h"
#include "proto/wire/json.h"

#define ARGUMENTS_DEPTH 3 /* the message, its parameters, and their map */

struct poold_request {
    struct exchange exchange;
    bool is_malformed;
};

poold_request *poold_request_new(const char *method)
{
    poold_request *request = malloc(sizeof *request);
    if (request) {
        exchange_begin(&request->exchange, NULL, method);
        request->is_malformed = !method;
    }
    return request;
}

/* A NULL key is remembered as an error. */
static bool can_add(poold_request *request, const char *key)
{
    if (request && !key)
        request->is_malformed = true;
    return request && key;
}

void poold_request_set_text(poold_request *request, const char *key, const char *value)
{
    if (can_add(request, key))
        put_text(&request->exchange.request, key, value);
}

void poold_request_set_int(poold_request *request, const char *key, int64_t value)
{
    if (can_add(request, key))
        put_int(&request->exchange.request, key, value);
}

void poold_request_set_handle(poold_request *request, const char *key, poold_handle value)
{
    if (can_add(request, key))
        put_uint(&request->exchange.request, key, value);
}

void poold_request_set_bool(poold_request *request, const char *key, int value)
{
    if (can_add(request, key))
        put_bool(&request->exchange.request, key, value);
}

void poold_request_begin_map(poold_request *request, const char *key)
{
    if (can_add(request, key))
        put_map(&request->exchange.request, key);
}

void poold_request_end_map(poold_request *request)
{
    if (request && request->exchange.request.depth > ARGUMENTS_DEPTH)
        put_end(&request->exchange.request);
    else if (request)
        request->is_malformed = true;
}

/* The daemon would end the connection for a message beyond its limits. */
static int check_shape(poold_request *request)
{
    struct writer *message = &request->exchange.request;
    struct frame frame = {0};
    output_end_message(message);
    if (request->is_malformed)
        return error_set(E_INVALID, "the request has a NULL method or key, or ends too many maps");
    if (!message->failed &&
        frame_scan(&frame, message->bytes, message->size, LIMIT_REQUEST_BYTES) != FRAME_COMPLETE)
        return error_set(E_LIMIT, "a request may have 64 KiB, and 64 keys in a map");
    return 0;
}

int poold_request_run(poold_client *client, poold_request *request, int wait_ms, char **json)
{
    if (json)
        *json = NULL;
    if (!request)
        return error_set(E_SYSTEM, "out of memory for a request");
    struct exchange *exchange = &request->exchange;
    int error = client_check(client);
    if (!error && !(error = check_shape(request))) {
        exchange->connection = &client->connection;
        error = exchange_run_or_cancel(exchange, wait_ms, request);
    }
    if (!error && json && !(*json = json_from_msgpack(&exchange->reply.data.via.array.ptr[3])))
        error = error_set(E_SYSTEM, "out of memory for the reply");
    exchange_end(exchange);
    free(request);
    return error;
}
