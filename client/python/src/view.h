/* A view is the object behind every buffer of a slot, and keeps the slot held.
 *
 * It does so for as long as it lives, not just until the buffer is released, because some consumers
 * release a buffer at once and then keep only a reference to its object. */
#pragma once

#include "client/python/src/slot.h"

extern PyType_Spec view_spec;
extern PyTypeObject *view_type;

PyObject *view_of_slot(struct slot *slot, PyObject *unused);
/* `given` is what here() gave, or None for the caller. */
PyObject *view_made_at(struct slot *slot, PyObject *given);
PyObject *view_of_part(struct slot *parent, const poold_slot *part);
/* Wraps `view`, which may be NULL, in a memoryview, and takes over the reference to it. */
PyObject *view_as_memory(PyObject *view);

/* These are a slot's buffer protocol. */
int view_export_slot(struct slot *slot, Py_buffer *buffer, int flags);
/* numpy.frombuffer keeps the buffer, and not only the object, if the type has this function. */
void view_release_nothing(PyObject *slot, Py_buffer *buffer);
