/* Calls the poold_on_wait() callback during a long wait: at intervals, and after a signal. */
#pragma once

#include <poolclient.h>
#include <stdbool.h>
#include <stdint.h>

#include "client/src/connection/connection.h"

/* Shortens a sleep of `timeout_ms` to the callback's interval, if there is a callback. */
int wait_callback_sleep_ms(const struct connection *connection, int timeout_ms);
/* Call after a sleep that returned `error`. *due starts as 0, and lasts for the whole wait. */
bool wait_callback_is_due(const struct connection *connection, int error, int64_t *due);
/* Call with no lock held. Returns 0 to go on waiting, or E_INTERRUPTED. If the callback forks, the
 * child gets E_FORKED, and must return without touching the connection or shared memory. */
int wait_callback_run(const struct connection *connection);
