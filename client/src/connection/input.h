/* Reading the daemon's replies.
 *
 * There is no reader thread. A thread that waits for a reply and finds nobody reading reads for
 * all, hands the replies to their exchanges, and wakes a successor when it leaves. So a thread that
 * waits for a slot never stops another from releasing one. */
#pragma once

#include "client/src/connection/connection.h"

/* Fills `failure` from the error in a reply, and returns its code. */
int input_read_error(const msgpack_object *error, struct failure *failure);
/* Reads what has come, and tries to resume a connection that is down. With `may_wait`, it gives a
 * new daemon a moment to answer. */
void input_probe(struct connection *connection, bool may_wait);

/* The rest need the connection's lock. This one unlocks while it reads once, or sleeps while
 * another thread reads. `prompt` says that the reply is expected at once. Returns 0, E_INTERRUPTED
 * after a signal, or E_DISCONNECTED once the daemon has been absent for too long. */
int input_wait(struct exchange *exchange, int timeout_ms, bool prompt);
/* Call after the last input_wait(), so that a sleeping thread takes over the reading. */
void input_wake_successor(struct connection *connection);
void input_recycle_zone(struct connection *connection, msgpack_zone *zone);
