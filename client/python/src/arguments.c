#include "client/python/src/arguments.h"

#include <poolclient.h>

#include "client/python/src/errors.h"

static bool place_keyword(const struct signature *signature, PyObject *keyword, PyObject *value,
                          PyObject **out)
{
    for (int i = 0; signature->names[i]; i++) {
        if (PyUnicode_CompareWithASCIIString(keyword, signature->names[i]) != 0)
            continue;
        if (out[i])
            return PyErr_Format(PyExc_TypeError, "%s() got two values for %s", signature->function,
                                signature->names[i]);
        out[i] = value;
        return true;
    }
    return PyErr_Format(PyExc_TypeError, "%s() has no argument %R", signature->function, keyword);
}

bool arguments_sort(const struct signature *signature, FAST_PARAMETERS,
                    PyObject *out[MAX_ARGUMENTS])
{
    if (count > MAX_ARGUMENTS || (count && !signature->names[count - 1]))
        return PyErr_Format(PyExc_TypeError, "%s() got too many arguments", signature->function);
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        out[i] = i < count ? values[i] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++)
        if (!place_keyword(signature, PyTuple_GetItem(keywords, i), values[count + i], out))
            return false;
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        out[i] = out[i] == Py_None ? NULL : out[i];
        if (!out[i] && i < signature->required)
            return PyErr_Format(PyExc_TypeError, "%s() needs its argument %s", signature->function,
                                signature->names[i]);
    }
    return true;
}

bool argument_ms(PyObject *seconds, const char *name, int *out)
{
    if (!seconds)
        return true;
    double ms = PyFloat_AsDouble(seconds) * 1000;
    if (ms >= 0 && ms <= INT_MAX) {
        *out = (int)ms + ((int)ms < ms);
        return true;
    }
    if (!PyErr_Occurred())
        PyErr_Format(error_class(POOLD_E_INVALID), "%s must be None, or 0 to %d seconds, not %R",
                     name, INT_MAX / 1000, seconds);
    return false;
}

bool argument_uint64(PyObject *number, const char *name, uint64_t *out)
{
    if (!number)
        return true;
    PyObject *index = PyNumber_Index(number);
    if (!index)
        return false;
    *out = PyLong_AsUnsignedLongLong(index);
    bool fits = !PyErr_Occurred();
    if (!fits) {
        PyErr_Clear();
        PyErr_Format(error_class(POOLD_E_INVALID), "%s must be 0 to 2**64 - 1, not %R", name,
                     index);
    }
    Py_DECREF(index);
    return fits;
}

bool argument_strings(PyObject *tuple, const char *name, const char *out[MAX_STRINGS + 1])
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > MAX_STRINGS)
        PyErr_Format(error_class(POOLD_E_LIMIT), "there may be %d %s", MAX_STRINGS, name);
    if (count < 0 || count > MAX_STRINGS)
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &out[i]))
            return false;
    out[count] = NULL;
    return true;
}

PyObject *list_of_numbers(const uint64_t *numbers, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *number = PyLong_FromUnsignedLongLong(numbers[i]);
        if (!number || PyList_SetItem(list, (Py_ssize_t)i, number) < 0)
            Py_CLEAR(list);
    }
    return list;
}
