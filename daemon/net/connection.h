/* One client's socket: bytes in, whole messages out to the dispatcher, and replies back.
 *
 * A connection is not read while it has unsent replies or is held by a request, so what it costs is
 * bounded by one read and its replies. Ending one only marks it: the client is told on a later turn
 * of the loop, so no caller has the ground taken from under it. */
#pragma once

#include "daemon/model/client.h"
#include "daemon/net/inflight.h"
#include "proto/wire/writer.h"

struct connection;

struct connection_callbacks {
    /* The bytes are one whole message, which has passed frame_scan(). */
    void (*on_message)(struct client *client, const char *bytes, size_t size);
    void (*on_closed)(struct client *client);
};

void connections_start(struct connection_callbacks given);
/* Both take over the descriptor. */
void connection_accept(int fd);
void connection_refuse(int fd, int code, const char *message);

/* Takes over `fds`, which may be NULL. */
void connection_send(struct connection *connection, const struct writer *message,
                     struct descriptors *fds);
bool connection_has_unsent(const struct connection *connection);
struct inflight *connection_inflight(struct connection *connection);
/* Makes it the connection of a client that resumes. The client that it had departs. */
void connection_give(struct connection *connection, struct client *client);
/* While held, no further request is started. */
void connection_hold(struct connection *connection, bool held);
/* Sends a last error, if the socket has room, and ends the connection. */
void connection_abort(struct connection *connection, int code, const char *message);
