/* One client's socket: bytes in, whole messages out to the dispatcher, and replies back.
 *
 * A connection is not read while it has unsent replies or is held by a request, so what it costs is
 * bounded by one read and its replies. Ending one only marks it: the client is told on a later turn
 * of the loop, so no caller has the ground taken from under it. */
#pragma once

#include "proto/socket.h"
#include "proto/writer.h"

struct connection;

void connections_start(void);
/* Both take over the descriptor. */
void connection_accept(int fd);
void connection_refuse(int fd, int code, const char *message);

/* Takes over `fds`, which may be NULL. */
void connection_send(struct connection *connection, const struct writer *message,
                     struct descriptors *fds);
/* May `count` more descriptors be sent? `receipt` is what the request quotes, or 0. */
bool connection_has_room_for_fds(struct connection *connection, size_t count, uint64_t receipt);
/* A new number for a reply with descriptors. Quoting it shows that they have been read, which the
 * socket alone cannot tell while other replies keep it from being empty. */
uint64_t connection_new_receipt(struct connection *connection);
/* While held, no further request is started. */
void connection_hold(struct connection *connection, bool held);
/* Sends a last error, if the socket has room, and ends the connection. */
void connection_abort(struct connection *connection, int code, const char *message);
