/* Talking to the daemon. A call that fails complains, and returns the exit status that fits. */
#pragma once

#include <jansson.h>
#include <poolclient.h>

static inline void daemon_disconnect(poold_client **client)
{
    poold_disconnect(*client);
}

/* The type of a connection that ends with its scope. */
#define DAEMON_CONNECTION __attribute__((cleanup(daemon_disconnect))) poold_client *

/* `socket` may be NULL for the default. */
int daemon_connect(const char *socket, int wait_ms, poold_client **client);
/* Sends and frees the request. Stacks in the result come symbolised. */
int daemon_ask(poold_client *client, poold_request *request, int wait_ms, json_t **result);
