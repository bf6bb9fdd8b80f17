/* Reads whole messages from one client's socket, and writes the replies to it.
 *
 * A connection is not read while it has unsent replies or is held by a request, so its memory is
 * bounded by one read and its replies. Ending a connection only marks it. `on_closed` runs on a
 * later turn of the loop, so nothing is freed while a caller is using it.
 *
 * Connections share the loop by time. Requests that one has sent ahead wait in a backlog, which
 * gets a slice of each turn, so a client that asks one thing at a time never waits behind them. */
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
/* These two take over the descriptor.
 *
 * The first returns false if it let an administrator in beyond a limit. Accept no more in this turn
 * then: such a connection is dropped unless it speaks within a second, and before four more come.
 */
bool connection_accept(int fd);
void connection_refuse(int fd, int code, const char *message);

/* Takes over `fds`, which may be NULL. */
void connection_send(struct connection *connection, const struct writer *message,
                     struct descriptors *fds);
bool connection_has_unsent(const struct connection *connection);
/* Returns true once a reply has found that the peer reads no more. */
bool connection_is_unheard(const struct connection *connection);
struct inflight *connection_inflight(struct connection *connection);
/* Gives the connection to a client that resumes. The client that it had before departs. */
void connection_give(struct connection *connection, struct client *client);
/* No further request is started while the connection is held. */
void connection_hold(struct connection *connection, bool held);
/* Sends a last error, if the socket has room, and ends the connection. */
void connection_abort(struct connection *connection, int code, const char *message);
