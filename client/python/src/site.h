/* The Python line that a call came from, as a site of the library. Frames of the package itself are
 * passed over. */
#pragma once

#include <Python.h>
#include <poolclient.h>
#include <stdbool.h>

/* `folder` is the package's, ending with a slash. */
int site_configure(PyObject *folder);
/* NULL, for "not recorded", if there is no Python caller. Never raises. */
poold_site *site_of_caller(void);
/* A method's `site` argument: what here() gave, or NULL for the caller. False with an exception. */
bool argument_site(PyObject *given, poold_site **out);
/* here() */
PyObject *site_here(PyObject *module, PyObject *unused);
