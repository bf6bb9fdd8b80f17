#include "client/python/src/loan.h"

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

static PyType_Spec lent_spec = {
    .name = "poolclient._core._Lent",
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_bf_getbuffer, lent_export}, {0}},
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
    return PyObject_CallNoArgs(PyTuple_GetItem(loan, WEAK_ARRAY));
}

PyObject *loan_add(struct slot *slot, PyObject *arguments)
{
    PyObject *array, *site, *emptied_class;
    if (!PyArg_ParseTuple(arguments, "OOO", &array, &site, &emptied_class))
        return NULL;
    if (!is_lent(array))
        return PyErr_Format(PyExc_TypeError, "this is not an array that a slot has lent");
    PyObject *loans = Py_BuildValue("[(NOO)]", PyWeakref_NewRef(array, NULL), site, emptied_class);
    for (Py_ssize_t i = 0; loans && slot->loans && i < PyList_Size(slot->loans); i++) {
        PyObject *loan = PyList_GetItem(slot->loans, i), *other = array_of(loan);
        if (!other || (other != Py_None && PyList_Append(loans, loan) < 0))
            Py_CLEAR(loans);
        Py_XDECREF(other);
    }
    if (!loans)
        return NULL;
    PyObject *old = slot->loans;
    slot->loans = loans;
    Py_XDECREF(old);
    Py_RETURN_NONE;
}

static bool set_aside(struct slot *slot, PyObject *array, PyObject *site, PyObject *views)
{
    PyObject *view = view_made_at(slot, site);
    PyObject *base = view ? PyObject_CallFunction(ndarray, "isO", 0, "B", view) : NULL;
    bool is_done = base && PyList_Append(views, view) == 0;
    if (is_done) {
        PyObject *old = ((struct numpy_array *)array)->base;
        ((struct numpy_array *)array)->base = base;
        base = old;
    }
    Py_XDECREF(base);
    Py_XDECREF(view);
    return is_done;
}

PyObject *loans_set_aside(struct slot *slot)
{
    PyObject *loans = Py_NewRef(slot->loans), *views = PyList_New(0);
    for (Py_ssize_t i = 0; views && i < PyList_Size(loans); i++) {
        PyObject *loan = PyList_GetItem(loans, i), *array = array_of(loan);
        if (!array ||
            (array != Py_None && !set_aside(slot, array, PyTuple_GetItem(loan, SITE), views)))
            Py_CLEAR(views);
        Py_XDECREF(array);
    }
    Py_DECREF(loans);
    return views;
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
