/* Exposes poolclient_array.h to arrays.py. That describes an array as (name, dtype, item size,
 * shape); a description that is read also has the offset of the items. */
#pragma once

#include "client/python/src/slot.h"

/* Returns the bytes that a slot needs for a tuple of descriptions. */
PyObject *arrays_size(PyObject *module, PyObject *descriptions);
/* Writes their header, and sets the slot's size. */
PyObject *arrays_write(struct slot *slot, PyObject *descriptions);
PyObject *arrays_read(struct slot *slot, PyObject *unused);
