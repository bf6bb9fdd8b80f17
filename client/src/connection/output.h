/* Writing to the link's socket. A request waits among the link's exchanges until some thread sends
 * it, with all that are before it: so one that found the socket full is neither lost nor passed. */
#pragma once

#include "client/src/connection/connection.h"

bool outgoing_lock(struct link *link, int timeout_ms);

/* The rest are called under send_lock. */

/* 1 if the peer has gone, which the reader will find out; else 0 or an error. */
int outgoing_send(struct link *link, const struct writer *message, int timeout_ms);
/* Sends the requests that are unsent. Returns as outgoing_send() does. */
int outgoing_flush(struct link *link);
/* Under the link's lock too: adds the request to what is about to be sent. A copy, since an
 * exchange may end meanwhile. */
void outgoing_add(struct writer *batch, struct exchange *exchange);
/* Sends and frees such a batch. */
int outgoing_send_batch(struct link *link, struct writer *batch);
