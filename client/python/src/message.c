#include "client/python/src/message.h"

#include <string.h>

#include "client/python/src/arguments.h"
#include "client/python/src/errors.h"
#include "client/python/src/loan.h"
#include "client/python/src/move.h"
#include "client/python/src/site.h"

/* What a call works on while it runs without the GIL. */
struct message_call {
    poold_channel *channel;
    poold_site *site;
    uint64_t call;
    poold_message message;
};

static PyObject *unless_none(PyObject *argument)
{
    return argument == Py_None ? NULL : argument;
}

static bool copy_header(PyObject *header, poold_message *message)
{
    Py_buffer bytes;
    if (PyObject_GetBuffer(header, &bytes, PyBUF_SIMPLE) < 0)
        return false;
    message->header_size = (size_t)bytes.len;
    if (message->header_size <= POOLD_MAX_HEADER) /* the library refuses more */
        memcpy(message->header, bytes.buf, message->header_size);
    PyBuffer_Release(&bytes);
    return true;
}

static int send_with_slot(struct endpoint *self, attempt_fn *attempt, struct message_call *call,
                          struct slot *slot, int timeout_ms)
{
    int error = RAISED;
    if (slot->connection == self->connection)
        error = endpoint_wait(self, attempt, call, timeout_ms, true);
    else
        PyErr_SetString(error_class(POOLD_E_INVALID),
                        "the slot and the channel belong to different clients");
    if (error)
        error_raise(error);
    if (call->message.slot.handle != slot->raw.handle) { /* it is shared, even if it has not gone */
        slot->raw = call->message.slot;
        slot->is_read_only = true;
        if (error && slot->loans)
            loans_end(slot);
    }
    slot_settle_move(slot, error, call->message.keep);
    return error ? RAISED : 0;
}

static PyObject *send_by(attempt_fn *attempt, struct endpoint *self, PyObject *arguments)
{
    struct message_call call = {0};
    PyObject *given, *header, *size, *tag, *timeout, *site, *call_id;
    int timeout_ms = -1, error = RAISED;
    if (!PyArg_ParseTuple(arguments, "OOOOpOOO", &given, &header, &size, &tag, &call.message.keep,
                          &timeout, &site, &call_id) ||
        !copy_header(header, &call.message) ||
        !argument_ms(unless_none(timeout), "timeout", &timeout_ms) ||
        !argument_site(unless_none(site), &call.site) ||
        !argument_uint64(call_id, "call", &call.message.call))
        return NULL;
    if (given != Py_None && !PyObject_TypeCheck(given, slot_type))
        return PyErr_Format(PyExc_TypeError, "a message has a slot or None, not %R",
                            Py_TYPE(given));
    if (given == Py_None && size != Py_None)
        return PyErr_Format(error_class(POOLD_E_INVALID), "a message without a slot has no size");
    if (!endpoint_enter(self))
        return NULL;
    struct slot *slot = (struct slot *)unless_none(given);
    call.channel = self->target;
    if (!slot && argument_uint64(unless_none(tag), "tag", &call.message.slot.tag))
        error = endpoint_wait(self, attempt, &call, timeout_ms, true);
    else if (slot &&
             slot_begin_move(slot, "send", unless_none(size), unless_none(tag), &call.message.slot))
        error = send_with_slot(self, attempt, &call, slot, timeout_ms);
    return endpoint_leave(self,
                          error ? error_raise(error) : PyLong_FromUnsignedLongLong(call.call));
}

static int send_once(void *context, int timeout_ms)
{
    struct message_call *call = context;
    return poold_send_message_at(call->channel, &call->message, timeout_ms, call->site);
}

PyObject *message_send(struct endpoint *channel, PyObject *arguments)
{
    return send_by(send_once, channel, arguments);
}

static int start_once(void *context, int timeout_ms)
{
    struct message_call *call = context;
    return poold_call_start_at(call->channel, &call->message, timeout_ms, &call->call, call->site);
}

PyObject *message_start_call(struct endpoint *channel, PyObject *arguments)
{
    return send_by(start_once, channel, arguments);
}

static int reply_once(void *context, int Py_UNUSED(timeout_ms))
{
    struct message_call *call = context;
    return poold_reply_at(call->channel, &call->message, call->site);
}

PyObject *message_reply(struct endpoint *channel, PyObject *arguments)
{
    return send_by(reply_once, channel, arguments);
}

/* Raises `error`, or wraps the message that has arrived; and ends the call. */
static PyObject *finish_taking(struct endpoint *self, int error, const struct message_call *call)
{
    const poold_message *message = &call->message;
    if (error)
        return endpoint_leave(self, error_raise(error));
    PyObject *slot = message->slot.handle
                         ? slot_new(0, self->connection, &message->slot, call->site, true)
                         : Py_NewRef(Py_None);
    if (!slot)
        return endpoint_leave(self, NULL);
    PyObject *header =
        PyBytes_FromStringAndSize((const char *)message->header, (Py_ssize_t)message->header_size);
    PyObject *fields =
        Py_BuildValue("(NNKIKLK)", slot, header, (unsigned long long)message->slot.tag,
                      message->sender, (unsigned long long)message->sequence,
                      (long long)message->sent_ns, (unsigned long long)message->call);
    return endpoint_leave(self, fields);
}

static PyObject *receive_by(attempt_fn *attempt, struct endpoint *self, PyObject *arguments)
{
    struct message_call call = {0};
    PyObject *timeout, *site, *call_id = NULL;
    int timeout_ms = -1;
    if (!PyArg_ParseTuple(arguments, "OO|O", &timeout, &site, &call_id) ||
        !argument_ms(unless_none(timeout), "timeout", &timeout_ms) ||
        !argument_site(unless_none(site), &call.site) ||
        !argument_uint64(call_id, "call", &call.call) || !endpoint_enter(self))
        return NULL;
    call.channel = self->target;
    return finish_taking(self, endpoint_wait(self, attempt, &call, timeout_ms, true), &call);
}

static int receive_once(void *context, int timeout_ms)
{
    struct message_call *call = context;
    return poold_recv_message_at(call->channel, &call->message, timeout_ms, call->site);
}

PyObject *message_receive(struct endpoint *channel, PyObject *arguments)
{
    return receive_by(receive_once, channel, arguments);
}

static int finish_once(void *context, int timeout_ms)
{
    struct message_call *call = context;
    return poold_call_finish_at(call->channel, call->call, &call->message, timeout_ms, call->site);
}

PyObject *message_finish_call(struct endpoint *channel, PyObject *arguments)
{
    return receive_by(finish_once, channel, arguments);
}

PyObject *message_cancel_call(struct endpoint *channel, PyObject *call)
{
    uint64_t id = 0;
    if (!argument_uint64(call, "call", &id) || !endpoint_enter(channel))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    poold_call_cancel(channel->target, id);
    PyEval_RestoreThread(state);
    return endpoint_leave(channel, Py_NewRef(Py_None));
}

PyObject *message_latest(struct endpoint *client, PyObject *arguments)
{
    struct message_call call = {0};
    const char *name;
    PyObject *site;
    if (!PyArg_ParseTuple(arguments, "sO", &name, &site) ||
        !argument_site(unless_none(site), &call.site) || !endpoint_enter(client))
        return NULL;
    int error = WITHOUT_GIL(poold_latest_at(client->target, name, &call.message, call.site));
    return finish_taking(client, error, &call);
}

PyObject *message_sender_info(struct endpoint *client, PyObject *sender)
{
    uint64_t number = 0;
    poold_sender info;
    if (!argument_uint64(sender, "sender", &number))
        return NULL;
    if (number > UINT32_MAX)
        return PyErr_Format(error_class(POOLD_E_INVALID), "%R is not a sender's number", sender);
    if (!endpoint_enter(client))
        return NULL;
    int error = WITHOUT_GIL(poold_sender_info(client->target, (uint32_t)number, &info));
    if (error)
        return endpoint_leave(client, error_raise(error));
    return endpoint_leave(
        client, Py_BuildValue("(Kiy)", (unsigned long long)info.client_id, info.pid, info.name));
}
