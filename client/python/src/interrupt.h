/* interrupt(), resume() and `interrupted`, which pools and channels both have. */
#pragma once

#include "client/python/src/endpoint.h"

PyObject *endpoint_interrupt(struct endpoint *self, PyObject *unused);
PyObject *endpoint_resume(struct endpoint *self, PyObject *unused);
PyObject *endpoint_get_interrupted(struct endpoint *self, void *closure);

/* clang-format off */
#define INTERRUPT_METHODS                                                                      \
    {"interrupt", (PyCFunction)endpoint_interrupt, METH_NOARGS,                                \
     "interrupt($self)\n--\n\nMakes calls that may wait raise AbortedError, until resume()."}, \
    {"resume", (PyCFunction)endpoint_resume, METH_NOARGS, "resume($self)\n--\n\nUndoes interrupt()."}
#define INTERRUPT_PROPERTY \
    {"interrupted", (getter)endpoint_get_interrupted, NULL, "From interrupt() to resume().", NULL}
/* clang-format on */
