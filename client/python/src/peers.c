#include "client/python/src/peers.h"

#include "client/python/src/arguments.h"
#include "client/python/src/errors.h"

struct peers_call {
    poold_channel *channel;
    poold_peers counts;
};

static PyObject *finish_counting(struct endpoint *channel, int error, const poold_peers *counts)
{
    if (error)
        return endpoint_leave(channel, error_raise(error));
    PyObject *fields =
        Py_BuildValue("(IIIIII)", counts->senders, counts->senders_closed, counts->senders_died,
                      counts->receivers, counts->receivers_closed, counts->receivers_died);
    return endpoint_leave(channel, fields);
}

PyObject *peers_read(struct endpoint *channel, PyObject *Py_UNUSED(unused))
{
    poold_peers counts;
    if (!endpoint_enter(channel))
        return NULL;
    return finish_counting(channel, poold_channel_peers(channel->target, &counts), &counts);
}

static int await_peer(void *context, int timeout_ms)
{
    struct peers_call *call = context;
    int error = poold_channel_wait_for_peer(call->channel, timeout_ms);
    return error ? error : poold_channel_peers(call->channel, &call->counts);
}

static int await_change(void *context, int timeout_ms)
{
    struct peers_call *call = context;
    return poold_channel_wait_for_change(call->channel, &call->counts, timeout_ms);
}

PyObject *peers_wait(struct endpoint *channel, PyObject *arguments)
{
    struct peers_call call = {0};
    poold_peers *known = &call.counts;
    PyObject *timeout;
    int timeout_ms = -1;
    if (!PyArg_ParseTuple(arguments, "O|(IIIIII):wait_for_change", &timeout, &known->senders,
                          &known->senders_closed, &known->senders_died, &known->receivers,
                          &known->receivers_closed, &known->receivers_died) ||
        !argument_ms(timeout == Py_None ? NULL : timeout, "timeout", &timeout_ms) ||
        !endpoint_enter(channel))
        return NULL;
    call.channel = channel->target;
    attempt_fn *attempt = PyTuple_Size(arguments) > 1 ? await_change : await_peer;
    return finish_counting(channel, endpoint_wait(channel, attempt, &call, timeout_ms, true),
                           &call.counts);
}

PyObject *peers_fileno(struct endpoint *channel, PyObject *Py_UNUSED(unused))
{
    if (!endpoint_enter(channel))
        return NULL;
    int fd = poold_channel_peers_fd(channel->target);
    return endpoint_leave(channel, fd < 0 ? error_raise(fd) : PyLong_FromLong(fd));
}
