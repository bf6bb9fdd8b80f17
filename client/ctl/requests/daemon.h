/* Talking to the daemon. A call that fails complains, and returns the exit status that fits. */
#pragma once

#include <jansson.h>
#include <poolclient.h>
#include <stdbool.h>

enum status {
    STATUS_OK = 0,
    STATUS_FINDINGS = 1, /* or refused */
    STATUS_USAGE = 2,
    STATUS_NO_DAEMON = 3,
};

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
/* The second half of that, for a caller that needs the error. Frees `text`. */
int daemon_parse_reply(int error, char *text, json_t **result);
/* Asks for a report on one pool, or with NULL on all. */
int daemon_ask_about(poold_client *client, const char *method, const char *pool, json_t **result);

/* For those who watch a daemon that may come and go. These two print nothing, and return 0 or the
 * library's error. Each exchange is bounded by DAEMON_TRY_MS. */
#define DAEMON_TRY_MS 2000
int daemon_try_connect(const char *socket, int wait_ms, int timeout_ms, poold_client **client);
int daemon_try_ask(poold_client *client, poold_request *request, json_t **result);
/* True for the errors after which only a new connection can help. */
bool daemon_is_gone(int error);

/* For a library call that has just failed. */
int daemon_report_error(int error);
