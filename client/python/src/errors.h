/* The exception classes: one for each error of the library, and two of the binding's own. */
#pragma once

#include "client/python/src/interpreter.h"

/* A result, beside the library's errors, that says that an exception has been set. */
#define RAISED 1

extern PyObject *ClosedError; /* the object was closed, or the slot given up */
extern PyObject *ViewError;   /* a view of the slot is in the way */

int errors_add(PyObject *module);
PyObject *error_class(int error);
/* Raises the thread's last failure, unless `error` is RAISED. Returns NULL. */
PyObject *error_raise(int error);
/* Returns None for 0, and otherwise raises in the same way. */
PyObject *none_or_raise(int error);
