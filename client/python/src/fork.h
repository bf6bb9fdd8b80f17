/* Views across os.fork(). The child inherits only the pools that live views point into. It unmaps
 * each with its last such view, since until then it shares the parent's lease. */
#pragma once

#include "client/python/src/connection.h"

/* These are the hooks for os.register_at_fork(). */
PyObject *fork_before(PyObject *module, PyObject *unused);
PyObject *fork_in_parent(PyObject *module, PyObject *unused);
PyObject *fork_in_child(PyObject *module, PyObject *unused);

/* Call for each view that is made, and each that ends. */
void fork_add_view(const struct view *view);
void fork_remove_view(const struct view *view);
