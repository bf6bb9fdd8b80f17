#include "client/python/src/signals.h"

#include "client/python/src/errors.h"

/* Only the main thread runs handlers. No other may take the GIL inside the library: while Python
 * shuts down that ends the thread, and the connection would still point into its stack. */
static _Thread_local bool is_main_thread;
/* This is set while the thread is in an attempt, but not in a handler within that. */
static _Thread_local PyThreadState *suspended;
static _Thread_local const struct closed_flags *watched;

static int note_main_thread(void *Py_UNUSED(unused))
{
    is_main_thread = true;
    return 0;
}

int signals_init(void)
{
    if (Py_AddPendingCall(note_main_thread, NULL) == 0) /* the main thread runs these */
        return 0;
    PyErr_SetString(PyExc_ImportError, "Python's queue of pending calls is full");
    return -1;
}

void signals_after_fork(void)
{
    is_main_thread = true;
}

int signals_run_closable(attempt_fn *attempt, void *context, int timeout_ms,
                         const struct closed_flags *closed)
{
    const struct closed_flags *outer = watched;
    watched = closed;
    PyThreadState *state = suspended = PyEval_SaveThread();
    int error = attempt(context, timeout_ms);
    suspended = NULL;
    watched = outer;
    PyEval_RestoreThread(state);
    return PyErr_Occurred() ? RAISED : error;
}

int signals_run_attempt(attempt_fn *attempt, void *context, int timeout_ms)
{
    return signals_run_closable(attempt, context, timeout_ms, NULL);
}

int signals_check(void *Py_UNUSED(unused))
{
    PyThreadState *state = suspended;
    if (state && watched &&
        (__atomic_load_n(watched->endpoint, __ATOMIC_RELAXED) ||
         __atomic_load_n(watched->client, __ATOMIC_RELAXED)))
        return 1;
    if (!is_main_thread || !state)
        return 0;
    suspended = NULL;
    PyEval_RestoreThread(state);
    int result = PyErr_CheckSignals();
    suspended = PyEval_SaveThread();
    return result;
}
