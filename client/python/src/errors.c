#include "client/python/src/errors.h"

#include <poolclient.h>
#include <stdio.h>
#include <string.h>

#include "proto/wire/errors.h"

#define PACKAGE "poolclient."
#define MAX_ERRORS 64

static PyObject *classes[MAX_ERRORS]; /* by the negated error */
static PyObject *Error;
PyObject *ClosedError;
PyObject *ViewError;

/* "double_release" gives DoubleReleaseError. */
static void name_class(char *name, size_t size, const char *code)
{
    size_t length = (size_t)snprintf(name, size, PACKAGE);
    for (const char *at = code; *at && length < size - sizeof "Error"; at++)
        if (*at != '_')
            name[length++] = (char)(at == code || at[-1] == '_' ? *at - 'a' + 'A' : *at);
    snprintf(name + length, size - length, "Error");
}

static PyObject *add_class(PyObject *module, const char *code, const char *text, PyObject *builtin)
{
    char name[96];
    name_class(name, sizeof name, code);
    PyObject *bases = PyTuple_Pack(builtin ? 2 : 1, Error ? Error : PyExc_Exception, builtin);
    PyObject *members = bases ? Py_BuildValue("{ss}", "code", code) : NULL;
    PyObject *class = members ? PyErr_NewExceptionWithDoc(name, text, bases, members) : NULL;
    Py_XDECREF(bases);
    Py_XDECREF(members);
    if (class && PyModule_AddObjectRef(module, name + strlen(PACKAGE), class) < 0)
        Py_CLEAR(class);
    return class;
}

/* The built-in exception that Python code expects to catch for this. */
static PyObject *builtin_for(int error)
{
    switch (error) {
    case POOLD_E_TIMEOUT:
        return PyExc_TimeoutError;
    case POOLD_E_INVALID:
        return PyExc_ValueError;
    case POOLD_E_DENIED:
        return PyExc_PermissionError;
    case POOLD_E_DISCONNECTED:
    case POOLD_E_RESTARTED:
        return PyExc_ConnectionError;
    default:
        return NULL;
    }
}

int errors_add(PyObject *module)
{
    if (!(Error = add_class(module, "", "The base of this package's errors.", NULL)) ||
        !(ClosedError = add_class(module, "closed", "closed, or given up", PyExc_ValueError)) ||
        !(ViewError = add_class(module, "view", "a view is in the way", PyExc_BufferError)))
        return -1;
#define X(name, value, code, text)                                                \
    static_assert(-(value) < MAX_ERRORS, "`classes` has room");                   \
    if (!(classes[-(value)] = add_class(module, code, text, builtin_for(value)))) \
        return -1;
    ERROR_MAP(X)
#undef X
    return 0;
}

PyObject *error_class(int error)
{
    size_t index = -(size_t)error;
    return index < MAX_ERRORS && classes[index] ? classes[index] : Error;
}

PyObject *error_raise(int error)
{
    if (error != RAISED)
        PyErr_Format(error_class(error), "%s", poold_last_error());
    return NULL;
}

PyObject *none_or_raise(int error)
{
    if (error)
        return error_raise(error);
    return Py_NewRef(Py_None);
}
