/* A loan is an array whose `with` block has ended. Its name may still be in scope, so it must not
 * keep the slot from being handed on: it stays a view until then, and is emptied at that moment.
 *
 * Whatever was made from it must keep the slot. NumPy gives such arrays the loan's own base, so
 * before a hand-off the loan gets a new base, on a new view. The old view lives on only if
 * something else has it, and then it refuses the hand-off like any other. */
#pragma once

#include "client/python/src/connection.h"

/* Given numpy.ndarray, returns the subclass that lent arrays must derive from. */
PyObject *loan_make_type(PyObject *module, PyObject *base);
/* Takes (array, site, the class that it gets when it is emptied). */
PyObject *loan_add(struct slot *slot, PyObject *arguments);
/* Gives each loan a view of its own, and returns a list of those. May run Python code. */
PyObject *loans_set_aside(struct slot *slot);
/* Empties each loan. Never raises, and an exception may be set. */
void loans_end(struct slot *slot);
