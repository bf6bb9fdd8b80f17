#include "client/python/src/view.h"

#include "client/python/src/errors.h"
#include "client/python/src/fork.h"
#include "client/python/src/site.h"

PyTypeObject *view_type;

static PyObject *view_new(struct slot *slot, const poold_slot *bytes, bool is_read_only,
                          poold_site *site)
{
    poold_pool *pool = NULL;
    if (!slot_check(slot))
        return NULL;
    int error = poold_pool_borrow(slot->connection->client, bytes->handle, &pool);
    if (error)
        return error_raise(error);
    /* The type is not one that the collector tracks, so no Python code runs in here. */
    struct view *view = (struct view *)PyType_GenericAlloc(view_type, 0);
    if (!view) {
        poold_pool_return(pool);
        return NULL;
    }
    view->slot = (struct slot *)Py_NewRef(&slot->ob_base);
    view->pool = pool;
    view->made_at = site;
    view->data = bytes->data;
    view->size = bytes->size;
    view->is_read_only = is_read_only;
    slot->views++;
    list_append(&slot->connection->views, &view->in_connection);
    fork_add_view(view);
    return &view->ob_base;
}

PyObject *view_of_slot(struct slot *slot, PyObject *Py_UNUSED(unused))
{
    return view_new(slot, &slot->raw, slot->is_read_only, site_of_caller());
}

PyObject *view_made_at(struct slot *slot, PyObject *given)
{
    poold_site *site;
    if (!argument_site(given == Py_None ? NULL : given, &site))
        return NULL;
    return view_new(slot, &slot->raw, slot->is_read_only, site);
}

PyObject *view_of_part(struct slot *parent, const poold_slot *part)
{
    poold_site *site = site_of_caller();
    poold_pool *pool = NULL;
    poold_pool_info info = {.size = sizeof info};
    int error = poold_pool_borrow(parent->connection->client, part->handle, &pool);
    if (!error)
        error = poold_pool_get_info(pool, &info);
    poold_pool_return(pool);
    if (error)
        return error_raise(error);
    return view_new(parent, part, parent->is_read_only || info.read_only, site);
}

PyObject *view_as_memory(PyObject *view)
{
    PyObject *memory = view ? PyMemoryView_FromObject(view) : NULL;
    Py_XDECREF(view);
    return memory;
}

static int view_export(struct view *view, Py_buffer *buffer, int flags)
{
    if (view->is_read_only && flags & PyBUF_WRITABLE) {
        buffer->obj = NULL;
        PyErr_SetString(ViewError,
                        "the slot is read-only: it is shared, or its pool was opened so");
        return -1;
    }
    return PyBuffer_FillInfo(buffer, &view->ob_base, view->data, (Py_ssize_t)view->size,
                             view->is_read_only, flags);
}

int view_export_slot(struct slot *slot, Py_buffer *buffer, int flags)
{
    LOCKED;
    buffer->obj = NULL;
    /* numpy.ndarray(buffer=...) passes these flags, and would keep the slot itself but no view. */
    if ((flags & ~PyBUF_WRITABLE) == PyBUF_ANY_CONTIGUOUS) {
        PyErr_SetString(ViewError, "pass slot.buf here: this call would not keep the slot held");
        return -1;
    }
    PyObject *view = view_of_slot(slot, NULL);
    int result = view ? view_export((struct view *)view, buffer, flags) : -1;
    Py_XDECREF(view);
    return result;
}

void view_release_nothing(PyObject *Py_UNUSED(slot), Py_buffer *Py_UNUSED(buffer))
{
}

static void view_dealloc(struct view *view)
{
    LOCKED;
    PyTypeObject *type = Py_TYPE(&view->ob_base);
    struct slot *slot = view->slot;
    struct connection *connection = slot->connection;
    connection_enter(connection);
    list_remove(&view->in_connection);
    fork_remove_view(view);
    poold_pool_return(view->pool);
    slot->views--;
    slot_release_if_due(slot);
    Py_DECREF(slot);
    connection_leave(connection);
    PyObject_Free(view);
    Py_DECREF(type);
}

PyType_Spec view_spec = {
    .name = "poolclient._core._View",
    .basicsize = sizeof(struct view),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, view_dealloc}, {Py_bf_getbuffer, view_export}, {0}},
};
