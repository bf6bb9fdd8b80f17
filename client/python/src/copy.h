/* Copies large buffers into slots, without the GIL. */
#pragma once

#include "client/python/src/interpreter.h"

/* Takes a writable buffer, and another of the same length that does not overlap it. */
PyObject *copy_buffer(PyObject *module, PyObject *arguments);
