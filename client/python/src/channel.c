/* Channels. A send or receive that needs neither the daemon nor a wait keeps the GIL. */
#include "client/python/src/arguments.h"
#include "client/python/src/endpoint.h"
#include "client/python/src/errors.h"
#include "client/python/src/site.h"
#include "client/python/src/slot.h"

struct transfer {
    poold_channel *channel;
    poold_slot slot;
    poold_site *site;
};

static void close_channel(void *channel)
{
    poold_channel_close(channel);
}

static PyObject *channel_open(struct endpoint *self, PyObject *arguments)
{
    poold_channel_options options = {.size = sizeof options};
    struct endpoint *client;
    const char *name;
    poold_channel *channel = NULL;
    int role = 0, error = 0;
    if (!PyArg_ParseTuple(arguments, "O!siiinpppi", client_type, &client, &name, &role,
                          &options.mode, &options.when_full, &options.depth, &options.ephemeral,
                          &options.report_no_sender, &options.read_only, &options.spin_us) ||
        !endpoint_enter(client))
        return NULL;
    WITHOUT_GIL(error = poold_channel_open_with(client->target, name, role, &options, &channel));
    self->close_target = close_channel;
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

static int transfer_run(struct endpoint *self, attempt_fn *attempt, struct transfer *transfer,
                        int timeout_ms, bool is_direct)
{
    transfer->channel = self->target;
    int error = is_direct ? attempt(transfer, 0) : POOLD_E_TIMEOUT;
    if (error != POOLD_E_TIMEOUT || (is_direct && !timeout_ms))
        return error;
    return endpoint_wait(self, attempt, transfer, timeout_ms, true);
}

static int send_once(void *context, int timeout_ms)
{
    struct transfer *transfer = context;
    return poold_send_slot_at(transfer->channel, &transfer->slot, timeout_ms, transfer->site);
}

static int receive_once(void *context, int timeout_ms)
{
    struct transfer *transfer = context;
    return poold_recv_at(transfer->channel, &transfer->slot, timeout_ms, transfer->site);
}

static PyObject *channel_send(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {
        "send", 1, {"slot", "size", "tag", "timeout", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    struct transfer transfer;
    int timeout_ms = -1, error = RAISED;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[3], "timeout", &timeout_ms) || !argument_site(given[4], &transfer.site))
        return NULL;
    if (!PyObject_TypeCheck(given[0], slot_type))
        return PyErr_Format(PyExc_TypeError, "send() takes a slot, not %R", Py_TYPE(given[0]));
    struct slot *slot = (struct slot *)given[0];
    if (!endpoint_enter(self))
        return NULL;
    if (!slot_begin_move(slot, "send", given[1], given[2], &transfer.slot))
        return endpoint_leave(self, NULL);
    if (slot->connection == self->connection)
        error = transfer_run(self, send_once, &transfer, timeout_ms, slot->is_direct);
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
    struct transfer transfer;
    int timeout_ms = -1;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[0], "timeout", &timeout_ms) ||
        !argument_site(given[1], &transfer.site) || !endpoint_enter(self))
        return NULL;
    int error = transfer_run(self, receive_once, &transfer, timeout_ms, self->is_direct);
    PyObject *slot = error ? error_raise(error)
                           : slot_new(self->connection, &transfer.slot, transfer.site, true);
    if (slot)
        self->is_direct = ((struct slot *)slot)->is_direct;
    return endpoint_leave(self, slot);
}

static PyObject *channel_fileno(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    if (!endpoint_enter(self))
        return NULL;
    int fd = poold_channel_fd(self->target);
    return endpoint_leave(self, fd < 0 ? error_raise(fd) : PyLong_FromLong(fd));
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
    {"fileno", (PyCFunction)channel_fileno, METH_NOARGS,
     "fileno($self)\n--\n\nA descriptor that is readable when recv(0) is worth calling."},
    {"close", (PyCFunction)channel_close, METH_NOARGS,
     "close($self)\n--\n\nLeaves the channel, and ends other threads' waits on this object."},
    {"_open", (PyCFunction)channel_open, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"dropped", (getter)get_dropped, NULL, "Slots that were dropped for this receiver.", NULL},
    {0},
};

PyType_Spec channel_spec = {
    .name = "poolclient._core._Channel",
    .basicsize = ENDPOINT_KIND_SIZE,
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_methods, methods}, {Py_tp_getset, properties}, {0}},
};
