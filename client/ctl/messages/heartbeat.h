/* The library waits on a channel even while there is no daemon. poolctl instead ends once the
 * daemon has stayed away for a request timeout, which a restart does not. */
#pragma once

/* This is a callback for poold_on_wait(), whose context is the client. */
int heartbeat_is_lost(void *client);
/* Does what daemon_report_error() does, for a call that the callback may have ended. */
int heartbeat_report_error(int error);
