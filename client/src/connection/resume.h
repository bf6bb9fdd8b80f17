/* Resuming the connection with a restarted daemon.
 *
 * After the socket ends, the next reader connects again and sends `resume`, followed by every
 * unanswered request under its old id. A daemon that does not know this client breaks the
 * connection for good. */
#pragma once

#include "client/src/connection/connection.h"

/* Call as the reader, without the lock. Returns false if no daemon listens. */
bool resume_reconnect(struct connection *connection);
