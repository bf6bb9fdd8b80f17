#include "client/python/src/loan.h"

#include <string.h>

#include "client/python/src/site.h"
#include "client/python/src/view.h"

/* This is how an array starts in NumPy 1 and 2, neither of which has a call to change its base. */
struct numpy_array {
    PyObject ob_base;
    char *data;
    int dimensions;
    Py_ssize_t *shape, *strides;
    PyObject *base;
};

/* Each of slot->loans is a tuple of these. */
enum {
    WEAK_ARRAY,
    IS_ONLY_NAMED,
    SITE,
    EMPTIED_CLASS
};

static PyObject *ndarray, *lent_type;
/* Making these at each hand-off would cost more than the send. */
static PyObject *base_name, *dtype_name, *class_name, *setstate_name, *setflags_name, *no_items;

/* A buffer would refer only to the loan, so it is taken from an array that has the loan's base. */
static int lent_export(PyObject *lent, Py_buffer *buffer, int flags)
{
    buffer->obj = NULL;
    PyObject *plain = PyObject_CallMethod(ndarray, "view", "OO", lent, ndarray);
    int result = plain ? PyObject_GetBuffer(plain, buffer, flags) : -1;
    Py_XDECREF(plain);
    return result;
}

static void set_base(PyObject *array, PyObject *base)
{
    PyObject *old = ((struct numpy_array *)array)->base;
    ((struct numpy_array *)array)->base = Py_NewRef(base);
    Py_XDECREF(old);
}

/* NumPy makes a subclass's array the base of its slices, and not that array's own base. */
static PyObject *lent_finalize(PyObject *lent, PyObject *Py_UNUSED(parent))
{
    LOCKED;
    PyObject *base = ((struct numpy_array *)lent)->base;
    if (base && PyObject_TypeCheck(base, (PyTypeObject *)lent_type) &&
        ((struct numpy_array *)base)->base)
        set_base(lent, ((struct numpy_array *)base)->base);
    Py_RETURN_NONE;
}

static PyMethodDef lent_methods[] = {{"__array_finalize__", lent_finalize, METH_O, NULL}, {0}};

static PyType_Spec lent_spec = {
    .name = "poolclient._core._Lent",
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_bf_getbuffer, lent_export}, {Py_tp_methods, lent_methods}, {0}},
};

PyObject *loan_make_type(PyObject *Py_UNUSED(module), PyObject *base)
{
    if (!lent_type && (base_name = PyUnicode_InternFromString("base")) &&
        (dtype_name = PyUnicode_InternFromString("dtype")) &&
        (class_name = PyUnicode_InternFromString("__class__")) &&
        (setstate_name = PyUnicode_InternFromString("__setstate__")) &&
        (setflags_name = PyUnicode_InternFromString("setflags")) &&
        (no_items = Py_BuildValue("(i)", 0)) &&
        (lent_type = PyType_FromSpecWithBases(&lent_spec, base)))
        ndarray = Py_NewRef(base);
    return Py_XNewRef(lent_type);
}

static bool is_lent(PyObject *array)
{
    PyObject *base = NULL;
    if (lent_type && PyObject_TypeCheck(array, (PyTypeObject *)lent_type))
        base = PyObject_GetAttr(array, base_name);
    bool is_as_expected = base && base == ((struct numpy_array *)array)->base;
    Py_XDECREF(base);
    return is_as_expected;
}

/* Returns None if it has died. */
static PyObject *array_of(PyObject *loan)
{
    PyObject *weak = PyTuple_GetItem(loan, WEAK_ARRAY);
    return weak ? PyObject_CallNoArgs(weak) : NULL;
}

/* Returns None, too, if something that may have its address refers to it. */
static PyObject *array_if_only_named(PyObject *loan)
{
    PyObject *answer = PyObject_CallNoArgs(PyTuple_GetItem(loan, IS_ONLY_NAMED));
    if (!answer)
        return NULL;
    bool is_only_named = answer == Py_True;
    Py_DECREF(answer);
    return is_only_named ? array_of(loan) : Py_NewRef(Py_None);
}

static bool append_living(PyObject *living, PyObject *loans)
{
    for (Py_ssize_t i = 0; i < PyList_Size(loans); i++) {
        PyObject *loan = PyList_GetItem(loans, i), *array = array_of(loan);
        if (!array)
            return false;
        bool has_died = array == Py_None;
        bool is_valid = has_died || (PyTuple_Size(loan) == EMPTIED_CLASS + 1 && is_lent(array));
        Py_DECREF(array);
        if (!is_valid)
            return PyErr_Format(PyExc_TypeError, "this is not an array that a slot has lent");
        if (!has_died && PyList_Append(living, loan) < 0)
            return false;
    }
    return !PyErr_Occurred();
}

PyObject *loans_add(struct slot *slot, PyObject *added)
{
    PyObject *loans = PyList_New(0), *old = Py_XNewRef(slot->loans);
    bool is_done = loans && append_living(loans, added) && (!old || append_living(loans, old));
    Py_XDECREF(old);
    if (!is_done) {
        Py_XDECREF(loans);
        return NULL;
    }
    old = slot->loans;
    slot->loans = loans;
    Py_XDECREF(old);
    /* As in `with receiver.recv().array() as a`. The two are the block's and this call's. */
    bool is_dropped = (size_t)Py_REFCNT(&slot->ob_base) == slot->views + 2;
    if ((slot->release_is_due || is_dropped) && !loans_copy_out(slot))
        return NULL;
    Py_RETURN_NONE;
}

static bool set_aside(struct slot *slot, PyObject *array, PyObject *site, PyObject *views)
{
    PyObject *view = view_made_at(slot, site);
    PyObject *base = view ? PyObject_CallFunction(ndarray, "isO", 0, "B", view) : NULL;
    bool is_done = base && PyList_Append(views, view) == 0;
    if (is_done)
        set_base(array, base);
    Py_XDECREF(base);
    Py_XDECREF(view);
    return is_done;
}

PyObject *loans_set_aside(struct slot *slot)
{
    PyObject *loans = Py_NewRef(slot->loans), *views = PyList_New(0);
    for (Py_ssize_t i = 0; views && i < PyList_Size(loans); i++) {
        PyObject *loan = PyList_GetItem(loans, i), *array = array_if_only_named(loan);
        if (!array ||
            (array != Py_None && !set_aside(slot, array, PyTuple_GetItem(loan, SITE), views)))
            Py_CLEAR(views);
        Py_XDECREF(array);
    }
    Py_DECREF(loans);
    return views;
}

static bool copy_out(PyObject *array)
{
    Py_ssize_t references = Py_REFCNT(array);
    PyObject *copy = PyObject_CallMethod(ndarray, "copy", "Os", array, "K");
    if (!copy)
        return false;
    struct numpy_array *to = (struct numpy_array *)array, *from = (struct numpy_array *)copy;
    /* Other threads ran during the copy. */
    if (Py_REFCNT(array) <= references && to->base && to->dimensions == from->dimensions) {
        to->data = from->data;
        if (to->dimensions)
            memcpy(to->strides, from->strides, (size_t)to->dimensions * sizeof *to->strides);
        set_base(array, copy);
    }
    Py_DECREF(copy);
    return true;
}

bool loans_copy_out(struct slot *slot)
{
    if (!slot->loans || !slot_is_held_here(slot))
        return true;
    PyObject *loans = slot->loans;
    slot->loans = NULL;
    bool is_done = true;
    for (Py_ssize_t i = 0; is_done && i < PyList_Size(loans); i++) {
        PyObject *array = array_if_only_named(PyList_GetItem(loans, i));
        is_done = array && (array == Py_None || copy_out(array));
        Py_XDECREF(array);
    }
    Py_DECREF(loans);
    return is_done;
}

static bool succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result;
}

/* No Python code runs in here, so no signal handler can leave it half done. */
static bool empty(PyObject *array, PyObject *emptied_class)
{
    PyObject *state =
        Py_BuildValue("(iONOy)", 1, no_items, PyObject_GetAttr(array, dtype_name), Py_False, "");
    bool is_done = state &&
                   succeeded(PyObject_CallMethodObjArgs(array, setstate_name, state, NULL)) &&
                   succeeded(PyObject_CallMethodObjArgs(array, setflags_name, Py_False, NULL)) &&
                   PyObject_SetAttr(array, class_name, emptied_class) == 0;
    Py_XDECREF(state);
    return is_done;
}

void loans_end(struct slot *slot)
{
    PyObject *loans = slot->loans, *type, *value, *traceback;
    slot->loans = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    for (Py_ssize_t i = 0; i < PyList_Size(loans); i++) {
        PyObject *loan = PyList_GetItem(loans, i), *array = array_of(loan);
        if (!array || (array != Py_None && !empty(array, PyTuple_GetItem(loan, EMPTIED_CLASS))))
            PyErr_WriteUnraisable(&slot->ob_base);
        Py_XDECREF(array);
    }
    Py_DECREF(loans);
    PyErr_Restore(type, value, traceback);
}
