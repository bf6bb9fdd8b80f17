#include "client/python/src/move.h"

#include "client/python/src/arguments.h"
#include "client/python/src/errors.h"
#include "client/python/src/loan.h"

static bool is_among(const struct view *view, PyObject *views)
{
    for (Py_ssize_t i = 0; views && i < PyList_Size(views); i++)
        if (PyList_GetItem(views, i) == &view->ob_base)
            return true;
    return false;
}

static bool refuse_views(struct slot *slot, const char *verb, PyObject *allowed)
{
    size_t count = slot->views - (allowed ? (size_t)PyList_Size(allowed) : 0);
    const poold_site *site = NULL;
    if (!count)
        return false;
    list_for_each(struct view, view, &slot->connection->views, in_connection)
        if (!site && view->slot == slot && !is_among(view, allowed))
            site = view->made_at;
    PyErr_Format(ViewError,
                 "cannot %s the slot while %zu view(s) of it are alive. %s made at %s:%u: end its "
                 "`with` block, or delete each array, tensor and memoryview that came from there",
                 verb, count, count == 1 ? "It was" : "The first was", site ? site->file : "?",
                 site ? site->line : 0);
    return true;
}

static bool may_move(struct slot *slot, const char *verb)
{
    if (!slot_check(slot))
        return false;
    if (!slot->loans)
        return !refuse_views(slot, verb, NULL);
    PyObject *lent = loans_set_aside(slot);
    bool may = lent && slot_check(slot) && !refuse_views(slot, verb, lent);
    Py_XDECREF(lent);
    return may;
}

bool slot_begin_move(struct slot *slot, const char *verb, PyObject *size, PyObject *tag,
                     poold_slot *message)
{
    uint64_t new_size = 0, new_tag = 0;
    if (!argument_uint64(size, "size", &new_size) || !argument_uint64(tag, "tag", &new_tag) ||
        !may_move(slot, verb))
        return false;
    if (new_size > slot->capacity)
        return PyErr_Format(error_class(POOLD_E_INVALID), "size is %R, but the slot has %zu bytes",
                            size, slot->capacity);
    *message = (poold_slot){slot->raw.handle, slot->raw.data, size ? new_size : slot->raw.size,
                            tag ? new_tag : slot->raw.tag};
    slot->state = SLOT_IS_MOVING;
    connection_enter(slot->connection);
    return true;
}

void slot_settle_move(struct slot *slot, int error, bool stays)
{
    if (!error && slot->loans)
        loans_end(slot);
    slot->state = SLOT_IS_HELD;
    slot->was_given_up |= !error && !stays;
    /* After DISCONNECTED another client may have the slot. After RESTARTED nothing has moved. */
    if (error == POOLD_E_DISCONNECTED || error == POOLD_E_REVOKED || error == POOLD_E_STALE ||
        (!error && !stays))
        slot_mark_gone(slot);
    slot_release_if_due(slot);
    connection_leave(slot->connection);
}

void slot_end_move(struct slot *slot, int error, bool stays)
{
    if (error)
        error_raise(error);
    slot_settle_move(slot, error, stays);
}
