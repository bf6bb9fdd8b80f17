/* Finds the call site of a Python call: the innermost line outside this package. */
#pragma once

#include "client/python/src/interpreter.h"

#include <poolclient.h>
#include <stdbool.h>

/* `folder` is the package's, ending with a slash. */
int site_configure(PyObject *folder);
/* Returns NULL, for "not recorded", if there is no Python caller. Never raises. */
poold_site *site_of_caller(void);
/* Converts a `site` argument: what here() gave, or NULL for the caller. False with an exception. */
bool argument_site(PyObject *given, poold_site **out);
PyObject *site_here(PyObject *module, PyObject *unused);
