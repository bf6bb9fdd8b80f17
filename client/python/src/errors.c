#include "client/python/src/errors.h"

#include <poolclient.h>
#include <stdio.h>
#include <string.h>

#include "proto/wire/errors.h"

#define PACKAGE "poolclient."

static struct kind {
    int number;
    const char *code;
    const char *text;
    PyObject *class;
} kinds[] = {
#define X(name, value, code, text) {value, code, text, NULL},
    ERROR_MAP(X)
#undef X
};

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
    PyObject *bases = Error ? PyTuple_Pack(builtin ? 2 : 1, Error, builtin) : Py_NewRef(builtin);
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
    if (!(Error = add_class(module, "", "The base of this package's errors.", PyExc_Exception)) ||
        !(ClosedError = add_class(module, "closed", "closed, or given up", PyExc_ValueError)) ||
        !(ViewError = add_class(module, "view", "a view is in the way", PyExc_BufferError)))
        return -1;
    for (struct kind *kind = kinds; kind < kinds + sizeof kinds / sizeof *kinds; kind++)
        if (!(kind->class = add_class(module, kind->code, kind->text, builtin_for(kind->number))))
            return -1;
    return 0;
}

PyObject *error_class(int error)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (kinds[i].number == error)
            return kinds[i].class;
    return Error;
}

PyObject *error_raise(int error)
{
    return error == RAISED ? NULL : PyErr_Format(error_class(error), "%s", poold_last_error());
}

PyObject *none_or_raise(int error)
{
    return error ? error_raise(error) : Py_NewRef(Py_None);
}
