/* An acquire that an event loop waits for. It counts as a call on its connection until it ends. */
#pragma once

#include "client/python/src/connection.h"

extern PyType_Spec pending_spec;
extern PyTypeObject *pending_type;

PyObject *pending_start(struct connection *connection, poold_pool *pool,
                        const poold_acquire_options *options, poold_site *site);
