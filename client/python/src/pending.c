#include "client/python/src/pending.h"

#include "client/python/src/errors.h"
#include "client/python/src/slot.h"

struct pending {
    PyObject ob_base;
    struct connection *connection;
    poold_pending *raw; /* NULL once it has ended */
    poold_site *site;
};

PyTypeObject *pending_type;

PyObject *pending_start(struct connection *connection, poold_pool *pool,
                        const poold_acquire_options *options, poold_site *site)
{
    struct pending *pending = (struct pending *)PyType_GenericAlloc(pending_type, 0);
    if (!pending)
        return NULL;
    int error = poold_acquire_start_at(pool, 1, options, &pending->raw, site);
    if (error) {
        Py_DECREF(pending);
        return error_raise(error);
    }
    pending->connection = connection;
    pending->site = site;
    connection_enter(connection);
    return &pending->ob_base;
}

static bool check(const struct pending *pending)
{
    if (!pending->raw || pending->connection->is_closed)
        return PyErr_Format(ClosedError, "the acquire has ended, or its client is closed");
    return true;
}

static PyObject *pending_fileno(struct pending *pending, PyObject *Py_UNUSED(unused))
{
    return check(pending) ? PyLong_FromLong(poold_pending_fd(pending->raw)) : NULL;
}

/* Returns the slot, or None to go on waiting. */
static PyObject *pending_finish(struct pending *pending, PyObject *Py_UNUSED(unused))
{
    poold_slot slot;
    if (!check(pending))
        return NULL;
    int error = poold_pending_finish(pending->raw, &slot);
    if (error == POOLD_E_PENDING)
        Py_RETURN_NONE;
    pending->raw = NULL;
    PyObject *result = slot_new(error, pending->connection, &slot, pending->site, false);
    connection_leave(pending->connection);
    return result;
}

static PyObject *pending_cancel(struct pending *pending, PyObject *Py_UNUSED(unused))
{
    poold_pending *raw = pending->raw;
    if (!raw)
        return Py_NewRef(Py_None);
    pending->raw = NULL;
    PyThreadState *state = PyEval_SaveThread();
    poold_pending_cancel(raw);
    PyEval_RestoreThread(state);
    connection_leave(pending->connection);
    return Py_NewRef(Py_None);
}

static void pending_dealloc(struct pending *pending)
{
    LOCKED;
    PyTypeObject *type = Py_TYPE(&pending->ob_base);
    Py_DECREF(pending_cancel(pending, NULL));
    PyObject_Free(pending);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"fileno", (PyCFunction)pending_fileno, METH_NOARGS, NULL},
    {"finish", (PyCFunction)pending_finish, METH_NOARGS, NULL},
    {"cancel", (PyCFunction)pending_cancel, METH_NOARGS, NULL},
    {0},
};

PyType_Spec pending_spec = {
    .name = "poolclient._core._Pending",
    .basicsize = sizeof(struct pending),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, pending_dealloc}, {Py_tp_methods, methods}, {0}},
};
