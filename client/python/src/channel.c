/* Channels. A send or receive that needs neither the daemon nor a wait keeps the GIL. */
#include "client/python/src/arguments.h"
#include "client/python/src/batch.h"
#include "client/python/src/endpoint.h"
#include "client/python/src/errors.h"
#include "client/python/src/interrupt.h"
#include "client/python/src/message.h"
#include "client/python/src/move.h"
#include "client/python/src/peers.h"
#include "client/python/src/site.h"

static PyObject *channel_open(struct endpoint *self, PyObject *arguments)
{
    poold_channel_options options = {.size = sizeof options};
    struct endpoint *client;
    const char *name;
    poold_channel *channel = NULL;
    int role = 0;
    if (!PyArg_ParseTuple(arguments, "O!siiinpppiznnp", client_type, &client, &name, &role,
                          &options.mode, &options.when_full, &options.depth, &options.ephemeral,
                          &options.report_no_sender, &options.read_only, &options.spin_us,
                          &options.type, &options.history, &options.max_held,
                          &options.timestamps) ||
        !endpoint_enter(client))
        return NULL;
    int error =
        WITHOUT_GIL(poold_channel_open_with(client->target, name, role, &options, &channel));
    self->is_channel = true;
    if (!error && !endpoint_adopt(self, client->connection, channel))
        poold_channel_close(channel);
    return endpoint_leave(client, none_or_raise(error));
}

static PyObject *channel_close(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    if (endpoint_begin_close(self))
        endpoint_leave(self, NULL);
    Py_RETURN_NONE;
}

static int transfer(struct endpoint *self, attempt_fn *attempt, struct slot_call *call,
                    int timeout_ms, bool is_direct)
{
    call->target = self->target;
    if (is_direct && !poold_channel_is_interrupted(self->target)) {
        int error = attempt(call, 0);
        if (error != POOLD_E_TIMEOUT || !timeout_ms)
            return error;
    }
    return endpoint_wait(self, attempt, call, timeout_ms, true);
}

static int send_once(void *context, int timeout_ms)
{
    struct slot_call *call = context;
    return poold_send_slot_at(call->target, &call->slot, timeout_ms, call->site);
}

static int receive_once(void *context, int timeout_ms)
{
    struct slot_call *call = context;
    return poold_recv_at(call->target, &call->slot, timeout_ms, call->site);
}

static PyObject *channel_send(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {
        "send", 1, {"slot", "size", "tag", "timeout", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    struct slot_call call;
    int timeout_ms = -1, error = RAISED;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[3], "timeout", &timeout_ms) || !argument_site(given[4], &call.site))
        return NULL;
    if (!PyObject_TypeCheck(given[0], slot_type))
        return PyErr_Format(PyExc_TypeError, "send() takes a slot, not %R", Py_TYPE(given[0]));
    struct slot *slot = (struct slot *)given[0];
    if (!endpoint_enter(self))
        return NULL;
    if (!slot_begin_move(slot, "send", given[1], given[2], &call.slot))
        return endpoint_leave(self, NULL);
    if (slot->connection == self->connection)
        error = transfer(self, send_once, &call, timeout_ms,
                         slot->is_direct && !poold_channel_has_history(self->target));
    else
        PyErr_SetString(error_class(POOLD_E_INVALID),
                        "the slot and the channel belong to different clients");
    slot_end_move(slot, error, false);
    return endpoint_leave(self, error ? NULL : Py_NewRef(Py_None));
}

static PyObject *channel_recv(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"recv", 0, {"timeout", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    struct slot_call call;
    int timeout_ms = -1;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[0], "timeout", &timeout_ms) || !argument_site(given[1], &call.site) ||
        !endpoint_enter(self))
        return NULL;
    int error = transfer(self, receive_once, &call, timeout_ms, self->is_direct);
    PyObject *slot = slot_new(error, self->connection, &call.slot, call.site, true);
    if (slot)
        self->is_direct = ((struct slot *)slot)->is_direct;
    return endpoint_leave(self, slot);
}

static PyObject *channel_fileno(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    if (!endpoint_enter(self))
        return NULL;
    int fd = poold_channel_fd(self->target);
    if (fd < 0)
        return endpoint_leave(self, error_raise(fd));
    return endpoint_leave(self, PyLong_FromLong(fd));
}

static PyObject *get_dropped(struct endpoint *self, void *Py_UNUSED(closure))
{
    if (!endpoint_enter(self))
        return NULL;
    return endpoint_leave(self, PyLong_FromUnsignedLongLong(poold_channel_dropped(self->target)));
}

static PyMethodDef methods[] = {
    FAST_METHOD("send", channel_send,
                "send($self, slot, size=None, tag=None, timeout=None, site=None)\n--\n\n"
                "Hands the slot on, waiting up to `timeout` seconds for room."),
    FAST_METHOD("recv", channel_recv,
                "recv($self, timeout=None, site=None)\n--\n\n"
                "Takes the next slot, waiting up to `timeout` seconds for one."),
    FAST_METHOD("send_many", batch_send,
                "send_many($self, slots, timeout=None, site=None)\n--\n\n"
                "Sends slots in order. If one fails, those that have not gone are still `held`."),
    FAST_METHOD("recv_many", batch_receive,
                "recv_many($self, count, timeout=None, site=None)\n--\n\n"
                "Waits for one slot, and takes as many as are there, up to `count`."),
    {"fileno", (PyCFunction)channel_fileno, METH_NOARGS,
     "fileno($self)\n--\n\nA descriptor that is readable when a call with a timeout of 0 is worth "
     "making."},
    {"peers_fileno", (PyCFunction)peers_fileno, METH_NOARGS,
     "peers_fileno($self)\n--\n\nA descriptor that is readable from a change until `peers` is "
     "read."},
    {"close", (PyCFunction)channel_close, METH_NOARGS,
     "close($self)\n--\n\nLeaves the channel, and ends other threads' waits on this object."},
    {"_send_message", (PyCFunction)message_send, METH_VARARGS, NULL},
    {"_recv_message", (PyCFunction)message_receive, METH_VARARGS, NULL},
    {"_start_call", (PyCFunction)message_start_call, METH_VARARGS, NULL},
    {"_finish_call", (PyCFunction)message_finish_call, METH_VARARGS, NULL},
    {"_cancel_call", (PyCFunction)message_cancel_call, METH_O, NULL},
    {"_reply", (PyCFunction)message_reply, METH_VARARGS, NULL},
    {"_peers", (PyCFunction)peers_read, METH_NOARGS, NULL},
    {"_wait_for_peers", (PyCFunction)peers_wait, METH_VARARGS, NULL},
    INTERRUPT_METHODS,
    {"_open", (PyCFunction)channel_open, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"dropped", (getter)get_dropped, NULL, "Slots that were dropped for this receiver.", NULL},
    INTERRUPT_PROPERTY,
    {0},
};

ENDPOINT_SPEC(channel_spec, "_Channel", {Py_tp_methods, methods}, {Py_tp_getset, properties});
