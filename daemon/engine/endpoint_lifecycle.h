/* Opens and closes a channel's senders and receivers. */
#pragma once

#include "daemon/model/endpoint.h"

/* Opens a copy of `wanted`, which has the client, the channel and what the client asked for. */
struct endpoint *endpoint_open(const struct endpoint *wanted, struct failure *failure);
/* Closing the last endpoint of an ephemeral channel destroys the channel. */
void endpoint_close(struct endpoint *endpoint, bool has_died);
/* The client counts as dead unless it has said goodbye. */
void endpoints_close_all(struct client *client);
