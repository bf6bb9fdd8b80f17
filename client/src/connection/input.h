/* Reading the daemon's replies. */
#pragma once

#include "client/src/connection/connection.h"

/* Fills `failure` from an error of the daemon's, and returns its code. */
int link_read_error(const msgpack_object *error, struct failure *failure);
void link_recycle_zone(struct link *link, msgpack_zone *zone);
/* Under the lock, which it lets go meanwhile: one turn as the reader, or asleep while another
 * thread is. Returns 0; E_INTERRUPTED after a signal; or E_DISCONNECTED once the daemon has been
 * absent for too long. A `prompt` reply is expected at once. */
int link_take_turn(struct exchange *exchange, int timeout_ms, bool prompt);
/* Under the lock: call after the last turn. */
void link_wake_successor(struct link *link);
/* Reads what has come, and tries to resume if the link is down. With `may_wait`, gives a new daemon
 * a moment to answer. */
void link_probe(struct link *link, bool may_wait);
