#include "client/python/src/endpoint.h"

#include "client/python/src/errors.h"
#include "proto/base/clock.h"

PyTypeObject *client_type, *pool_type;

/* `depth` counts this thread's calls in progress, since a signal handler can make one within
 * another. A forked child abandons the calls that it inherits, like those of the other threads. */
static _Thread_local size_t depth, inherited_depth;

void endpoints_after_fork(void)
{
    inherited_depth = depth;
}

static bool is_open_here(const struct endpoint *endpoint)
{
    return endpoint->connection && !connection_is_inherited(endpoint->connection);
}

static bool is_closed(const struct endpoint *endpoint)
{
    return endpoint->is_closed || (endpoint->connection && endpoint->connection->is_closed);
}

static int refuse_if_closed(const struct endpoint *endpoint)
{
    if (!is_closed(endpoint))
        return 0;
    PyErr_Format(ClosedError, endpoint->is_closed ? "%R is closed" : "the client of %R is closed",
                 endpoint);
    return RAISED;
}

static bool reopen(struct endpoint *endpoint)
{
    PyObject *result = PyObject_CallMethod(&endpoint->ob_base, "_reopen", NULL);
    Py_XDECREF(result);
    if (!result || refuse_if_closed(endpoint))
        return false;
    if (!is_open_here(endpoint))
        return PyErr_Format(ClosedError, "_reopen() opened nothing");
    return true;
}

bool endpoint_enter(struct endpoint *endpoint)
{
    if (refuse_if_closed(endpoint) || (!is_open_here(endpoint) && !reopen(endpoint)))
        return false;
    depth++;
    endpoint->calls++;
    endpoint->connection->channel_calls += endpoint->is_channel;
    connection_enter(endpoint->connection);
    return true;
}

/* A pool that is collected unclosed stays in use, but not beyond its destruction. */
static void close_target(struct endpoint *endpoint)
{
    if (endpoint->is_channel)
        poold_channel_close(endpoint->target);
    else if (endpoint->is_template)
        poold_template_close(endpoint->target);
    else if (!endpoint->is_closed && PyObject_TypeCheck(&endpoint->ob_base, pool_type))
        poold_close_later(endpoint->target, true);
}

static void detach(struct endpoint *endpoint)
{
    struct connection *connection = endpoint->connection;
    if (connection && connection->client && !endpoint->calls)
        close_target(endpoint);
    endpoint->connection = NULL;
    connection_drop(connection);
}

PyObject *endpoint_leave(struct endpoint *endpoint, PyObject *result)
{
    struct connection *connection = endpoint->connection;
    if (--depth < inherited_depth) {
        inherited_depth = depth;
        return result;
    }
    connection->channel_calls -= endpoint->is_channel;
    if (--endpoint->calls == 0 && endpoint->is_closed)
        detach(endpoint);
    connection_leave(connection);
    return result;
}

bool endpoint_adopt(struct endpoint *endpoint, struct connection *connection, void *target)
{
    if (endpoint->is_closed || is_open_here(endpoint))
        return false;
    detach(endpoint);
    endpoint->calls = 0; /* inherited calls never end, and keep what they were using */
    endpoint->connection = connection_hold(connection);
    endpoint->target = target;
    return true;
}

bool endpoint_begin_close(struct endpoint *endpoint)
{
    bool was_open = !is_closed(endpoint) && is_open_here(endpoint) && endpoint_enter(endpoint);
    endpoint->is_closed = true;
    return was_open;
}

int endpoint_wait(struct endpoint *endpoint, attempt_fn *attempt, void *context, int timeout_ms,
                  bool in_slices)
{
    int64_t deadline = deadline_after(timeout_ms);
    for (int left = timeout_ms;; left = deadline_left(deadline)) {
        bool is_slice = in_slices && (left < 0 || left > SLICE_MS);
        if (PyErr_CheckSignals() < 0 || refuse_if_closed(endpoint))
            return RAISED;
        if (depth == inherited_depth) { /* a signal handler has forked */
            PyErr_SetString(error_class(POOLD_E_FORKED), poold_strerror(POOLD_E_FORKED));
            return RAISED;
        }
        struct closed_flags closed = {&endpoint->is_closed, &endpoint->connection->is_closed};
        int error = signals_run_closable(attempt, context, is_slice ? SLICE_MS : left, &closed);
        if (error != POOLD_E_INTERRUPTED && !(is_slice && error == POOLD_E_TIMEOUT))
            return error;
    }
}

static void endpoint_dealloc(struct endpoint *endpoint)
{
    LOCKED;
    PyTypeObject *type = Py_TYPE(&endpoint->ob_base);
    detach(endpoint);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(endpoint);
    Py_DECREF(type);
}

static PyObject *get_closed(struct endpoint *endpoint, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(is_closed(endpoint));
}

static PyGetSetDef properties[] = {
    {"closed", (getter)get_closed, NULL, "Whether it, or its client, has been closed.", NULL},
    {0},
};

PyType_Spec endpoint_spec = {
    .name = "poolclient._core._Endpoint",
    .basicsize = sizeof(struct endpoint),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, endpoint_dealloc}, {Py_tp_getset, properties}, {0}},
};
