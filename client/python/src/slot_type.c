/* The methods and properties of a slot. */
#include <Python.h>
#include <structmember.h>

#include "client/python/src/arguments.h"
#include "client/python/src/arrays.h"
#include "client/python/src/errors.h"
#include "client/python/src/loan.h"
#include "client/python/src/move.h"
#include "client/python/src/site.h"
#include "client/python/src/view.h"
#include "proto/wire/limits.h"

static PyObject *slot_enter(struct slot *slot, PyObject *Py_UNUSED(unused))
{
    return slot_check(slot) ? Py_NewRef(&slot->ob_base) : NULL;
}

/* The release happens even if the loans could not be ended, as after a Ctrl-C. */
static PyObject *release_after_loans(struct slot *slot,
                                     PyObject *(*release)(struct slot *, poold_site *))
{
    poold_site *site = site_of_caller();
    if (!slot->loans || loans_copy_out(slot))
        return release(slot, site);
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(release(slot, site));
    PyErr_Restore(type, value, traceback);
    return NULL;
}

static PyObject *slot_release_method(struct slot *slot, PyObject *Py_UNUSED(unused))
{
    return release_after_loans(slot, slot_release);
}

static PyObject *slot_exit(struct slot *slot, PyObject *const *Py_UNUSED(values),
                           Py_ssize_t Py_UNUSED(count))
{
    return release_after_loans(slot, slot_release_if_held);
}

static PyObject *slot_offer(struct slot *slot, FAST_PARAMETERS)
{
    static const struct signature signature = {"offer", 0, {"size", "tag", "site", "keeper"}};
    PyObject *given[MAX_ARGUMENTS];
    poold_site *site;
    poold_slot message;
    poold_handle ticket = 0;
    poold_keeper keeper = 0;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_site(given[2], &site) || !argument_uint64(given[3], "keeper", &keeper) ||
        !slot_begin_move(slot, "offer", given[0], given[1], &message))
        return NULL;
    poold_client *client = slot->connection->client;
    int error = WITHOUT_GIL(given[3] ? poold_offer_tied_at(client, &message, keeper, &ticket, site)
                                     : poold_offer_slot_at(client, &message, &ticket, site));
    slot_end_move(slot, error, false);
    return error ? NULL : PyLong_FromUnsignedLongLong(ticket);
}

static PyObject *slot_share(struct slot *slot, FAST_PARAMETERS)
{
    static const struct signature signature = {"share", 1, {"readers", "size", "tag", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    poold_site *site;
    poold_slot message;
    poold_handle tickets[LIMIT_SHARES]; /* the library refuses more */
    uint64_t readers = 0;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_uint64(given[0], "readers", &readers) || !argument_site(given[3], &site) ||
        !slot_begin_move(slot, "share", given[1], given[2], &message))
        return NULL;
    int error =
        WITHOUT_GIL(poold_share_at(slot->connection->client, &message, tickets, readers, site));
    if (!error) {
        slot->raw = message;
        slot->is_read_only = true;
    }
    slot_end_move(slot, error, true);
    if (error)
        return NULL;
    return list_of_numbers(tickets, readers);
}

static PyObject *slot_take_over(struct slot *slot, FAST_PARAMETERS)
{
    static const struct signature signature = {"take_over", 0, {"site"}};
    PyObject *given[MAX_ARGUMENTS];
    poold_site *site;
    poold_slot own;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_site(given[0], &site) || !slot_begin_move(slot, "take over", NULL, NULL, &own))
        return NULL;
    int error = WITHOUT_GIL(poold_take_over_at(slot->connection->client, &own, site));
    if (!error) {
        slot->raw = own;
        slot->is_read_only = false;
    }
    slot_end_move(slot, error, true);
    return error ? NULL : Py_NewRef(Py_None);
}

/* A call on a slot that stays held has a view, `use`, so that no other thread ends the slot. */
static PyObject *end_use(struct slot *slot, PyObject *use, int error)
{
    if (error)
        slot_fail(slot, error);
    Py_DECREF(use);
    return error ? NULL : Py_NewRef(Py_None);
}

static PyObject *slot_keep(struct slot *slot, PyObject *Py_UNUSED(unused))
{
    PyObject *use = view_of_slot(slot, NULL);
    if (!use)
        return NULL;
    return end_use(slot, use, WITHOUT_GIL(poold_keep(slot->connection->client, slot->raw.handle)));
}

static PyObject *slot_renew(struct slot *slot, FAST_PARAMETERS)
{
    static const struct signature signature = {"renew", 0, {"ttl"}};
    PyObject *given[MAX_ARGUMENTS], *use;
    int ttl_ms = 0;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[0], "ttl", &ttl_ms) || !(use = view_of_slot(slot, NULL)))
        return NULL;
    int error = WITHOUT_GIL(poold_renew(slot->connection->client, slot->raw.handle, ttl_ms));
    return end_use(slot, use, error);
}

static PyObject *slot_descriptor(struct slot *slot, PyObject *Py_UNUSED(unused))
{
    int fd = -1;
    uint64_t offset = 0;
    PyObject *use = view_of_slot(slot, NULL);
    if (!use)
        return NULL;
    int error =
        WITHOUT_GIL(poold_slot_fd(slot->connection->client, slot->raw.handle, &fd, &offset));
    if (error)
        return end_use(slot, use, error);
    Py_DECREF(use);
    return Py_BuildValue("(iK)", fd, (unsigned long long)offset);
}

static PyObject *slot_parts(struct slot *slot, PyObject *Py_UNUSED(unused))
{
    poold_slot parts[POOLD_MAX_PARTS];
    size_t count = 0;
    PyObject *use = view_of_slot(slot, NULL);
    if (!use)
        return NULL;
    poold_client *client = slot->connection->client;
    int error = WITHOUT_GIL(poold_parts(client, slot->raw.handle, parts, POOLD_MAX_PARTS, &count));
    if (error)
        return end_use(slot, use, error);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *memory = view_as_memory(view_of_part(slot, &parts[i]));
        if (!memory || PyList_Append(list, memory) < 0)
            Py_CLEAR(list);
        Py_XDECREF(memory);
    }
    Py_DECREF(use);
    return list;
}

static PyObject *get_buf(struct slot *slot, void *Py_UNUSED(closure))
{
    return view_as_memory(view_of_slot(slot, NULL));
}

static PyObject *get_held(struct slot *slot, void *Py_UNUSED(closure))
{
    bool is_held = slot_check(slot);
    PyErr_Clear();
    return PyBool_FromLong(is_held);
}

static PyObject *get_size(struct slot *slot, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t(slot->raw.size);
}

static PyObject *get_tag(struct slot *slot, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(slot->raw.tag);
}

static int set_size(struct slot *slot, PyObject *value, void *Py_UNUSED(closure))
{
    uint64_t size = 0;
    if (!argument_uint64(value ? value : Py_None, "size", &size) || !slot_check(slot))
        return -1;
    if (size > slot->capacity) {
        PyErr_Format(error_class(POOLD_E_INVALID), "size is %R, but the slot has %zu bytes", value,
                     slot->capacity);
        return -1;
    }
    slot->raw.size = size;
    return 0;
}

static int set_tag(struct slot *slot, PyObject *value, void *Py_UNUSED(closure))
{
    uint64_t tag = 0;
    if (!argument_uint64(value ? value : Py_None, "tag", &tag) || !slot_check(slot))
        return -1;
    slot->raw.tag = tag;
    return 0;
}

static PyMethodDef methods[] = {
    {"__enter__", (PyCFunction)slot_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))slot_exit, METH_FASTCALL, NULL},
    {"release", (PyCFunction)slot_release_method, METH_NOARGS,
     "release($self)\n--\n\nGives the slot back, now or when its last view dies."},
    FAST_METHOD("offer", slot_offer,
                "offer($self, size=None, tag=None, site=None, keeper=None)\n--\n\n"
                "Gives the slot up for a ticket, which any one client can claim: within the\n"
                "pool's offer_ttl, or for as long as a keeper from Client.keeper() is there."),
    FAST_METHOD("share", slot_share,
                "share($self, readers, size=None, tag=None, site=None)\n--\n\n"
                "Makes the slot read-only, and returns a ticket for each further reader."),
    FAST_METHOD("take_over", slot_take_over,
                "take_over($self, site=None)\n--\n\n"
                "Makes a shared slot writable, or raises BusyError while it has other readers."),
    {"keep", (PyCFunction)slot_keep, METH_NOARGS,
     "keep($self)\n--\n\nMarks the slot as long-lived, so that it is never overdue."},
    FAST_METHOD("renew", slot_renew,
                "renew($self, ttl=None)\n--\n\nStarts its lifetime afresh; None is the pool's."),
    {"descriptor", (PyCFunction)slot_descriptor, METH_NOARGS,
     "descriptor($self)\n--\n\nIts pool's file descriptor, not to be closed, and its offset "
     "there."},
    {"parts", (PyCFunction)slot_parts, METH_NOARGS,
     "parts($self)\n--\n\nA memoryview of each part, if the slot is an assembly's parent."},
    {"_view", (PyCFunction)view_made_at, METH_O, NULL},
    {"_lend", (PyCFunction)loans_add, METH_O, NULL},
    {"_write_arrays", (PyCFunction)arrays_write, METH_O, NULL},
    {"_read_arrays", (PyCFunction)arrays_read, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"buf", (getter)get_buf, NULL, "A new memoryview of the first `size` bytes.", NULL},
    {"held", (getter)get_held, NULL, "Whether the slot can still be used.", NULL},
    {"size", (getter)get_size, (setter)set_size, "The bytes that are viewed and sent.", NULL},
    {"tag", (getter)get_tag, (setter)set_tag, "64 bits that travel with the slot.", NULL},
    {0},
};

static PyMemberDef members[] = {
    {"read_only", T_BOOL, offsetof(struct slot, is_read_only), READONLY,
     "Whether its views are read-only."},
    {"handle", T_ULONGLONG, offsetof(struct slot, raw.handle), READONLY,
     "The number that `poolctl inspect` takes."},
    {"capacity", T_PYSSIZET, offsetof(struct slot, capacity), READONLY, "Its pool's slot_size."},
    {"_views", T_PYSSIZET, offsetof(struct slot, views), READONLY, NULL},
    {0},
};

PyType_Spec slot_spec = {
    .name = "poolclient._core._Slot",
    .basicsize = sizeof(struct slot),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, slot_dealloc},
                             {Py_tp_methods, methods},
                             {Py_tp_getset, properties},
                             {Py_tp_members, members},
                             {Py_bf_getbuffer, view_export_slot},
                             {Py_bf_releasebuffer, view_release_nothing},
                             {0}},
};
