/* Running Python's signal handlers during a wait in the library. A signal may reach another thread,
 * or come between two sleeps, so being interrupted is not enough: the wait has to ask. */
#pragma once

#include <Python.h>

/* One call that may wait for `timeout_ms`. It runs without the GIL. */
typedef int attempt_fn(void *context, int timeout_ms);

/* When the module is loaded. -1 with an exception. */
int signals_init(void);
/* Call in a forked child, whose one thread is its main thread. */
void signals_after_fork(void);
/* Makes the attempt. Returns its result, or RAISED if a handler has ended it. */
int signals_run_attempt(attempt_fn *attempt, void *context, int timeout_ms);
/* Each client's poold_wait_fn. */
int signals_check(void *unused);
