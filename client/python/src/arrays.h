/* poolclient_array.h, for the package's arrays.py. An array is described to it as
 * (name, dtype, item size, shape), and by it with the offset of its items added. */
#pragma once

#include "client/python/src/slot.h"

/* The bytes that a slot needs for a tuple of descriptions. */
PyObject *arrays_size(PyObject *module, PyObject *descriptions);
/* Writes them, and sets the slot's size. */
PyObject *arrays_write(struct slot *slot, PyObject *descriptions);
PyObject *arrays_read(struct slot *slot, PyObject *unused);
