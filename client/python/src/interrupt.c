#include "client/python/src/interrupt.h"

#include "client/python/src/errors.h"

static PyObject *change(struct endpoint *self, int (*of_pool)(poold_pool *),
                        int (*of_channel)(poold_channel *))
{
    if (!endpoint_enter(self))
        return NULL;
    int error = WITHOUT_GIL(self->is_channel ? of_channel(self->target) : of_pool(self->target));
    return endpoint_leave(self, none_or_raise(error));
}

PyObject *endpoint_interrupt(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    return change(self, poold_pool_interrupt, poold_channel_interrupt);
}

PyObject *endpoint_resume(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    return change(self, poold_pool_resume, poold_channel_resume);
}

PyObject *endpoint_get_interrupted(struct endpoint *self, void *Py_UNUSED(closure))
{
    if (!endpoint_enter(self))
        return NULL;
    return endpoint_leave(self, PyBool_FromLong(self->is_channel
                                                    ? poold_channel_is_interrupted(self->target)
                                                    : poold_pool_is_interrupted(self->target)));
}
