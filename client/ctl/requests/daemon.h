/* Sends requests to the daemon. A call prints any error, and returns poolctl's exit status. */
#pragma once

#include <jansson.h>
#include <poolclient.h>
#include <stdbool.h>

enum status {
    STATUS_OK = 0,
    STATUS_FINDINGS = 1, /* A refused request gives this too. */
    STATUS_USAGE = 2,
    STATUS_NO_DAEMON = 3,
};

static inline void daemon_disconnect(poold_client **client)
{
    poold_disconnect(*client);
}

/* This is the type of a connection that ends with its scope. */
#define DAEMON_CONNECTION __attribute__((cleanup(daemon_disconnect))) poold_client *

/* `socket` may be NULL for the default. */
int daemon_connect(const char *socket, int wait_ms, poold_client **client);
/* Sends and frees the request. Stacks in the result are resolved to functions and lines. */
int daemon_ask(poold_client *client, poold_request *request, int wait_ms, json_t **result);
/* Does the same with the outcome of a request that the caller ran. Frees `text`. */
int daemon_parse_reply(int error, char *text, json_t **result);
/* Asks for a report on one pool, or with NULL on all. */
int daemon_ask_about(poold_client *client, const char *method, const char *pool, json_t **result);

/* These two are for a daemon that may come and go. They print nothing, and return 0 or the
 * library's error. A watcher gives each request DAEMON_TRY_MS. */
#define DAEMON_TRY_MS 2000
int daemon_try_connect(const char *socket, int wait_ms, int timeout_ms, poold_client **client);
int daemon_try_ask(poold_client *client, poold_request *request, json_t **result);
/* Returns true for the errors after which only a new connection can help. */
bool daemon_is_gone(int error);

/* Takes the result of the library call that was just made, and prints its cause if it failed. */
int daemon_report_error(int error);
