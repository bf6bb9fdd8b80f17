/* Opens and closes the senders and receivers of a channel. */
#pragma once

#include "daemon/model/endpoint.h"

/* Opens a copy of `wanted`, which has the client, the channel and what the client asked for. */
struct endpoint *endpoint_open(const struct endpoint *wanted, struct failure *failure);
/* Closing the last endpoint of an ephemeral channel destroys the channel. */
void endpoint_close(struct endpoint *endpoint);
void endpoints_close_all(struct client *client);
