/* Writing to the daemon. A request stays among the connection's exchanges until some thread sends
 * it, with all those before it. So one that found the socket full is neither lost nor overtaken. */
#pragma once

#include "client/src/connection/connection.h"

#define NOTIFICATION (-1) /* in place of an id, for a message that gets no reply */

/* Starts a msgpack-RPC message, and leaves the map of its arguments open. */
void output_begin_message(struct writer *message, int64_t id, const char *method);

static inline void output_end_message(struct writer *message)
{
    while (message->depth)
        put_end(message);
}

/* Sends a notification with one argument, or none if `key` is NULL. False if it would block. */
bool output_notify(struct connection *connection, const char *method, const char *key,
                   uint64_t value);

/* Takes send_lock, which the calls below need. It has a timeout, so that a stopped daemon cannot
 * hold up the threads that queue behind a blocked sender. */
bool output_lock(struct connection *connection, int timeout_ms);
void output_unlock(struct connection *connection);
/* Copies a request into a batch, since its exchange may end meanwhile. Needs both locks. */
void output_add(struct writer *batch, struct exchange *exchange);
/* Sends and frees it. Returns 0, an error, or 1 if the daemon has gone, which the reader finds. */
int output_send_batch(struct connection *connection, struct writer *batch);
/* Sends the unsent requests as one batch. */
int output_flush(struct connection *connection);
