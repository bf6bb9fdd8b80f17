#include "client/python/src/slot.h"

#include "client/python/src/errors.h"
#include "client/python/src/site.h"

PyTypeObject *slot_type, *slot_class;

PyObject *slot_new(int error, struct connection *connection, const poold_slot *raw,
                   poold_site *site, bool was_received)
{
    if (error)
        return error_raise(error);
    struct slot *slot = NULL;
    poold_pool *pool = NULL;
    poold_pool_info info = {.size = sizeof info};
    if ((error = poold_pool_borrow(connection->client, raw->handle, &pool)) ||
        (error = poold_pool_get_info(pool, &info)))
        error_raise(error);
    else
        slot = (struct slot *)PyType_GenericAlloc(slot_class, 0);
    poold_pool_return(pool); /* it lasts while the slot is held, and each view borrows it again */
    if (!slot) {
        poold_release_at(connection->client, raw->handle, site);
        return NULL;
    }
    slot->connection = connection_hold(connection);
    slot->raw = *raw;
    slot->pool = pool;
    slot->capacity = info.slot_size;
    slot->taken_at = slot->released_at = site;
    slot->was_received = was_received;
    slot->is_direct = info.direct;
    slot->is_read_only =
        info.read_only || (was_received && poold_is_shared(connection->client, raw->handle) != 0);
    list_append(&connection->slots, &slot->in_connection);
    return &slot->ob_base;
}

static bool refuse_inherited(const struct slot *slot)
{
    if (connection_is_inherited(slot->connection))
        PyErr_SetString(error_class(POOLD_E_FORKED),
                        "the slot is the parent process's: a child keeps only the views that were "
                        "alive at the fork");
    return connection_is_inherited(slot->connection);
}

bool slot_check(const struct slot *slot)
{
    if (refuse_inherited(slot))
        return false;
    if (slot->was_given_up)
        PyErr_SetString(ClosedError, "the slot has been released or handed on");
    else if (slot->connection->is_closed)
        PyErr_SetString(ClosedError, "the slot's client is closed");
    else if (slot->state == SLOT_IS_GONE)
        PyErr_SetString(ClosedError, "the slot was revoked, or lost with the daemon");
    else if (slot->state == SLOT_IS_MOVING)
        PyErr_SetString(error_class(POOLD_E_BUSY), "another call is handing the slot on");
    else
        return true;
    return false;
}

static int release_in_call(struct slot *slot, poold_site *site)
{
    poold_client *client = slot->connection->client;
    slot_mark_gone(slot);
    if (slot->is_direct)
        return poold_release_at(client, slot->raw.handle, site);
    return WITHOUT_GIL(poold_release_at(client, slot->raw.handle, site));
}

static PyObject *release_now(struct slot *slot, poold_site *site)
{
    connection_enter(slot->connection);
    PyObject *result = none_or_raise(release_in_call(slot, site));
    connection_leave(slot->connection);
    return result;
}

bool slot_give_up(struct slot *slot, poold_site *site)
{
    slot->was_given_up = true;
    if (!slot->views && slot->state == SLOT_IS_HELD) {
        slot_mark_gone(slot);
        return true;
    }
    slot->release_is_due = slot->state != SLOT_IS_GONE;
    slot->released_at = site;
    return false;
}

static PyObject *release_or_defer(struct slot *slot, poold_site *site)
{
    return slot_give_up(slot, site) ? release_now(slot, site) : Py_NewRef(Py_None);
}

PyObject *slot_release(struct slot *slot, poold_site *site)
{
    if (refuse_inherited(slot))
        return NULL;
    if (slot->release_is_due || (slot->was_given_up && !slot->connection->client))
        return PyErr_Format(error_class(POOLD_E_DOUBLE_RELEASE), "the slot was released already");
    if (slot->was_given_up) /* the library refuses it, and the audit sees that */
        return release_now(slot, site);
    if (slot->state == SLOT_IS_GONE)
        return Py_NewRef(Py_None);
    return release_or_defer(slot, site);
}

PyObject *slot_release_if_held(struct slot *slot, poold_site *site)
{
    if (slot->was_given_up || slot->state == SLOT_IS_GONE ||
        connection_is_inherited(slot->connection))
        Py_RETURN_NONE;
    return release_or_defer(slot, site);
}

/* Releases where nobody could catch an exception, and where one may be propagating already. */
static void release_unraisable(struct slot *slot, bool is_leak)
{
    PyObject *type, *value, *traceback;
    int error = 0;
    PyErr_Fetch(&type, &value, &traceback);
    connection_enter(slot->connection);
    if (is_leak) {
        slot_mark_gone(slot);
        error = WITHOUT_GIL(poold_release_leaked(slot->connection->client, slot->raw.handle));
    } else {
        error = release_in_call(slot, slot->released_at);
    }
    if (error && error != POOLD_E_DISCONNECTED && error != POOLD_E_RESTARTED) {
        error_raise(error);
        PyErr_WriteUnraisable((PyObject *)slot_class);
    }
    connection_leave(slot->connection);
    const poold_site *site = slot->taken_at;
    if (is_leak && PyErr_ResourceWarning(NULL, 1, "the slot acquired at %s:%u was never released",
                                         site ? site->file : "?", site ? site->line : 0) < 0)
        PyErr_WriteUnraisable((PyObject *)slot_class);
    PyErr_Restore(type, value, traceback);
}

void slot_release_if_due(struct slot *slot)
{
    if (slot->release_is_due && !slot->views && slot_is_held_here(slot))
        release_unraisable(slot, false);
}

void slot_dealloc(struct slot *slot)
{
    LOCKED;
    PyTypeObject *type = Py_TYPE(&slot->ob_base);
    if (slot_is_held_here(slot))
        release_unraisable(slot, !slot->was_received);
    list_remove(&slot->in_connection);
    Py_XDECREF(slot->loans);
    connection_drop(slot->connection);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(slot);
    Py_DECREF(type);
}

void slot_fail(struct slot *slot, int error)
{
    if (error == POOLD_E_REVOKED || error == POOLD_E_STALE)
        slot_mark_gone(slot);
    error_raise(error);
}
