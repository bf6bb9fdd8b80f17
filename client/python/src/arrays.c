#include "client/python/src/arrays.h"

#include <poolclient_array.h>

#include "client/python/src/arguments.h"
#include "client/python/src/errors.h"

struct plan {
    poold_array *arrays;
    uint32_t count;
    size_t size;
};

static bool parse(PyObject *description, poold_array *array)
{
    const char *name, *dtype;
    PyObject *shape;
    int item_size = 0;
    if (!PyArg_Parse(description, "(ssiO!)", &name, &dtype, &item_size, &PyTuple_Type, &shape))
        return false;
    if (strlen(name) >= sizeof array->name || strlen(dtype) >= sizeof array->dtype ||
        PyTuple_Size(shape) > POOLD_ARRAY_DIMENSIONS)
        return PyErr_Format(error_class(POOLD_E_LIMIT),
                            "an array may have %d dimensions, and its name %zu bytes",
                            POOLD_ARRAY_DIMENSIONS, sizeof array->name - 1);
    memcpy(array->name, name, strlen(name) + 1);
    memcpy(array->dtype, dtype, strlen(dtype) + 1);
    array->item_size = (uint32_t)item_size;
    array->dimensions = (uint32_t)PyTuple_Size(shape);
    for (uint32_t i = 0; i < array->dimensions; i++)
        if (!argument_uint64(PyTuple_GetItem(shape, i), "a dimension", &array->shape[i]))
            return false;
    return true;
}

/* The caller frees plan->arrays, whatever the result. */
static bool make_plan(PyObject *descriptions, struct plan *plan)
{
    Py_ssize_t count = PyTuple_Size(descriptions);
    if (count < 0)
        return false;
    if (count > INT32_MAX || !(plan->arrays = PyMem_Calloc(count, sizeof *plan->arrays)))
        return PyErr_NoMemory();
    for (; plan->count < count; plan->count++)
        if (!parse(PyTuple_GetItem(descriptions, plan->count), &plan->arrays[plan->count]))
            return false;
    if (poold_arrays_plan(plan->arrays, plan->count, &plan->size))
        return PyErr_Format(error_class(POOLD_E_LIMIT), "no slot could hold arrays of that size");
    return true;
}

PyObject *arrays_size(PyObject *Py_UNUSED(module), PyObject *descriptions)
{
    struct plan plan = {0};
    bool is_planned = make_plan(descriptions, &plan);
    PyMem_Free(plan.arrays);
    return is_planned ? PyLong_FromSize_t(plan.size) : NULL;
}

static PyObject *write_plan(struct slot *slot, const struct plan *plan)
{
    poold_slot whole = {.data = slot->raw.data, .size = slot->capacity};
    if (!slot_check(slot))
        return NULL;
    if (slot->is_read_only)
        return PyErr_Format(ViewError, "the slot is read-only");
    if (poold_arrays_write(&whole, plan->arrays, plan->count))
        return PyErr_Format(error_class(POOLD_E_LIMIT),
                            "the arrays need %zu bytes with their header, but the slot has %zu",
                            plan->size, slot->capacity);
    slot->raw.size = whole.size;
    Py_RETURN_NONE;
}

PyObject *arrays_write(struct slot *slot, PyObject *descriptions)
{
    struct plan plan = {0};
    PyObject *result = NULL;
    if (make_plan(descriptions, &plan))
        result = write_plan(slot, &plan);
    PyMem_Free(plan.arrays);
    return result;
}

/* Appends the next array's description. Returns false at the end, or with an exception. */
static bool read_next(struct slot *slot, PyObject *list)
{
    poold_array array;
    if (!slot_check(slot)) /* each time, since making objects may run Python code */
        return false;
    int error = poold_arrays_read(&slot->raw, (uint32_t)PyList_Size(list), &array);
    if (error && error != POOLD_E_NOT_FOUND)
        PyErr_SetString(error_class(error),
                        error == POOLD_E_VERSION
                            ? "the slot's array header has a version that this package cannot read"
                            : "the slot has no array header, or one that does not fit its size");
    if (error)
        return false;
    PyObject *description = Py_BuildValue("(yyINK)", array.name, array.dtype, array.item_size,
                                          list_of_numbers(array.shape, array.dimensions),
                                          (unsigned long long)array.offset);
    bool is_added = description && PyList_Append(list, description) == 0;
    Py_XDECREF(description);
    return is_added;
}

PyObject *arrays_read(struct slot *slot, PyObject *Py_UNUSED(unused))
{
    PyObject *list = PyList_New(0);
    while (list && read_next(slot, list))
        continue;
    if (PyErr_Occurred())
        Py_CLEAR(list);
    return list;
}
