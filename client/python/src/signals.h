/* Runs Python's signal handlers during a wait in the library. A signal may reach another thread, or
 * come between two sleeps, so the wait cannot rely on being interrupted, and has to poll. */
#pragma once

#include "client/python/src/interpreter.h"

/* One call that may wait for `timeout_ms`. It runs without the GIL. */
typedef int attempt_fn(void *context, int timeout_ms);

/* Call when the module is loaded. Returns -1 with an exception. */
int signals_init(void);
/* Call in a forked child, whose one thread is its main thread. */
void signals_after_fork(void);
/* Returns the attempt's result, or RAISED if a handler has ended it. */
int signals_run_attempt(attempt_fn *attempt, void *context, int timeout_ms);
/* This is each client's wait callback. */
int signals_check(void *unused);
