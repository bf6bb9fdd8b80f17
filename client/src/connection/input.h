/* Reading the daemon's replies. */
#pragma once

#include "client/src/connection/connection.h"

/* Fills `failure` from an error of the daemon's, and returns its code. */
int input_read_error(const msgpack_object *error, struct failure *failure);
void input_recycle_zone(struct connection *connection, msgpack_zone *zone);
/* Under the lock, which it lets go meanwhile: one turn as the reader, or asleep while another
 * thread is. Returns 0; E_INTERRUPTED after a signal; or E_DISCONNECTED once the daemon has been
 * absent for too long. A `prompt` reply is expected at once. */
int input_wait(struct exchange *exchange, int timeout_ms, bool prompt);
/* Under the lock: call after the last turn. */
void input_wake_successor(struct connection *connection);
/* Reads what has come, and tries to resume if the link is down. With `may_wait`, gives a new daemon
 * a moment to answer. */
void input_probe(struct connection *connection, bool may_wait);
