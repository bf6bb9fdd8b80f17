/* A loan is an array whose `with` block has ended. Its name may still be in scope, and that must
 * not hold the slot. So it is a view only until a hand-off, which empties it, or a release, which
 * leaves it a copy of its items. Neither touches one that poolclient/names.py finds in other hands.
 *
 * Whatever was made from it must keep the slot. NumPy gives such arrays the loan's own base, so
 * before a hand-off the loan gets a new base, on a new view. The old view lives on only if
 * something else has it, and then it refuses the hand-off like any other. */
#pragma once

#include "client/python/src/connection.h"

/* Given numpy.ndarray, returns the subclass that lent arrays must derive from. */
PyObject *loan_make_type(PyObject *module, PyObject *base);
/* Takes a list of (weak reference to the array, a function that says whether only variables refer
 * to it, site, the class that it gets when it is emptied). */
PyObject *loans_add(struct slot *slot, PyObject *added);
/* Moves each loan to memory of its own. May run Python code, and returns false with an exception.
 */
bool loans_copy_out(struct slot *slot);
/* Gives each loan a view of its own, and returns a list of those. May run Python code. */
PyObject *loans_set_aside(struct slot *slot);
/* Empties each loan. Never raises, and an exception may be set. */
void loans_end(struct slot *slot);
