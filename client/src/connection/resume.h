/* Going on with a daemon that has been restarted.
 *
 * When its socket ends, a link is down, and the daemon absent. The next reader connects again and
 * sends `resume`, and behind it every request that has no reply, under its old id. The daemon is
 * absent until it answers. One that does not know this client ends the link for good. */
#pragma once

#include "client/src/connection/connection.h"

/* As the reader, without the lock. False if no daemon listens. */
bool resume_reconnect(struct connection *connection);
