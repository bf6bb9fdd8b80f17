/* The calls that take or hand on several slots at once. Each is a method of `self`. */
#pragma once

#include "client/python/src/arguments.h"
#include "client/python/src/endpoint.h"

/* Of a pool. */
PyObject *batch_acquire(struct endpoint *self, FAST_PARAMETERS);
/* Of a channel. */
PyObject *batch_send(struct endpoint *self, FAST_PARAMETERS);
PyObject *batch_receive(struct endpoint *self, FAST_PARAMETERS);
/* Of a client. An assembly comes from a tuple of pools, and is returned as its parent. */
PyObject *batch_release(struct endpoint *self, PyObject *given);
PyObject *batch_acquire_assembly(struct endpoint *self, FAST_PARAMETERS);
