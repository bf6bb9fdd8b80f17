/* Opens and closes the senders and receivers of a channel. */
#pragma once

#include "daemon/model/endpoint.h"

/* `wanted` has the fields from `client` to `wants_no_sender` that are the client's to choose. */
struct endpoint *endpoint_open(const struct endpoint *wanted, struct failure *failure);
/* May destroy an ephemeral channel. */
void endpoint_close(struct endpoint *endpoint);
void endpoints_close_all(struct client *client);
