/* Writing to the link's socket. A request waits among the link's exchanges until some thread sends
 * it, with all that are before it: so one that found the socket full is neither lost nor passed. */
#pragma once

#include "client/src/connection/connection.h"

bool output_lock(struct connection *connection, int timeout_ms);

/* The rest are called under send_lock. */

/* 1 if the peer has gone, which the reader will find out; else 0 or an error. */
int output_send(struct connection *connection, const struct writer *message, int timeout_ms);
/* Sends the requests that are unsent. Returns as output_send() does. */
int output_flush(struct connection *connection);
/* Under the link's lock too: adds the request to what is about to be sent. A copy, since an
 * exchange may end meanwhile. */
void output_add(struct writer *batch, struct exchange *exchange);
/* Sends and frees such a batch. */
int output_send_batch(struct connection *connection, struct writer *batch);
