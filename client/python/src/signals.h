/* Runs Python's signal handlers during a wait in the library. A signal may reach another thread, or
 * come between two sleeps, so the wait cannot rely on being interrupted, and has to poll. */
#pragma once

#include "client/python/src/interpreter.h"

#include <stdbool.h>

/* One call that may wait for `timeout_ms`. It runs without the GIL. */
typedef int attempt_fn(void *context, int timeout_ms);

/* An attempt that is waiting ends with POOLD_E_INTERRUPTED once either of these is set. */
struct closed_flags {
    const bool *endpoint, *client;
};

/* Call when the module is loaded. Returns -1 with an exception. */
int signals_init(void);
/* Call in a forked child, whose one thread is its main thread. */
void signals_after_fork(void);
/* Returns the attempt's result, or RAISED if a handler has ended it. */
int signals_run_attempt(attempt_fn *attempt, void *context, int timeout_ms);
/* The same, for an attempt that a close ends. */
int signals_run_closable(attempt_fn *attempt, void *context, int timeout_ms,
                         const struct closed_flags *closed);
/* This is each client's wait callback. */
int signals_check(void *unused);
