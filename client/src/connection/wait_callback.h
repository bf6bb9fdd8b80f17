/* The program's say in a wait, from poold_on_wait(). */
#pragma once

#include <poolclient.h>
#include <stdbool.h>
#include <stdint.h>

#include "client/src/connection/connection.h"

/* For how long a wait may sleep, of the `timeout_ms` that it has left. */
int wait_callback_sleep_ms(const struct wait_callback *wait_callback, int timeout_ms);
/* After a sleep that gave `error`. *due is 0 at first, and kept for the length of the wait. */
bool wait_callback_is_due(const struct wait_callback *wait_callback, int error, int64_t *due);
/* With no lock held. 0 to wait on, or E_INTERRUPTED; or E_FORKED in a child that the callback has
 * made, which must return without touching the link or shared memory. */
int wait_callback_run(const struct connection *connection);
