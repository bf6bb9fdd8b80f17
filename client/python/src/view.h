/* A view: the object behind every buffer of a slot, and the slot's hold on its bytes.
 *
 * The hold lasts as long as this object, not just until the buffer is released, because some
 * consumers release a buffer at once and then keep only a reference to its object. */
#pragma once

#include "client/python/src/slot.h"

extern PyType_Spec view_spec;
extern PyTypeObject *view_type;

PyObject *view_of_slot(struct slot *slot, PyObject *unused);
PyObject *view_of_part(struct slot *parent, const poold_slot *part);
/* A memoryview. Takes over the reference to `view`, which may be NULL. */
PyObject *view_as_memory(PyObject *view);

/* The buffer protocol of a slot. */
int view_export_slot(struct slot *slot, Py_buffer *buffer, int flags);
/* That a type has this tells numpy.frombuffer to keep the buffer, and not only the object. */
void view_release_nothing(PyObject *slot, Py_buffer *buffer);
