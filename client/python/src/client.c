/* A client's methods: connecting, acquiring by size, tickets, templates and requests. */
#include <stdlib.h>

#include "client/python/src/arguments.h"
#include "client/python/src/batch.h"
#include "client/python/src/endpoint.h"
#include "client/python/src/errors.h"
#include "client/python/src/message.h"
#include "client/python/src/site.h"
#include "client/python/src/slot.h"
#include "proto/base/clock.h"

static int connect_in_slices(poold_connect_options options, struct connection **out)
{
    int64_t deadline = deadline_after(options.wait_ms);
    for (int left = options.wait_ms;; left = deadline_left(deadline)) {
        bool is_slice = left < 0 || left > SLICE_MS;
        options.wait_ms = is_slice ? SLICE_MS : left;
        int error = connection_open(&options, out);
        bool is_absent = error == POOLD_E_DISCONNECTED || error == POOLD_E_TIMEOUT;
        if (error != POOLD_E_INTERRUPTED && !(is_slice && is_absent && deadline_left(deadline)))
            return error;
        if (PyErr_CheckSignals() < 0)
            return RAISED;
    }
}

static PyObject *client_open(struct endpoint *self, PyObject *arguments)
{
    poold_connect_options options = {.size = sizeof options};
    struct connection *connection = NULL;
    PyObject *path, *wait, *timeout;
    options.wait_ms = -1;
    if (!PyArg_ParseTuple(arguments, "SsOO", &path, &options.name, &wait, &timeout) ||
        !argument_ms(wait == Py_None ? NULL : wait, "wait", &options.wait_ms) ||
        !argument_ms(timeout, "request_timeout", &options.request_timeout_ms) ||
        (PyBytes_Size(path) && !PyArg_Parse(path, "y", &options.socket_path)))
        return NULL;
    int error = connect_in_slices(options, &connection);
    if (error)
        return error_raise(error);
    endpoint_adopt(self, connection, connection->client);
    connection_drop(connection);
    Py_RETURN_NONE;
}

static PyObject *client_close(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    if (!endpoint_begin_close(self))
        Py_RETURN_NONE;
    self->connection->is_closed = true;
    return endpoint_leave(self, Py_NewRef(Py_None));
}

static int acquire_by_size(void *context, int timeout_ms)
{
    struct slot_call *call = context;
    return poold_acquire_size_at(call->target, call->slot.size, &call->slot, timeout_ms,
                                 call->site);
}

static PyObject *client_acquire(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"acquire", 1, {"size", "timeout", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    struct slot_call call = {0};
    uint64_t size = 0;
    int timeout_ms = -1;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_uint64(given[0], "size", &size) ||
        !argument_ms(given[1], "timeout", &timeout_ms) || !argument_site(given[2], &call.site) ||
        !endpoint_enter(self))
        return NULL;
    call.target = self->target;
    call.slot.size = size;
    int error = endpoint_wait(self, acquire_by_size, &call, timeout_ms, false);
    return endpoint_leave(self, slot_new(error, self->connection, &call.slot, call.site, false));
}

/* Returns the size class's name. */
static PyObject *client_open_size(struct endpoint *self, PyObject *number)
{
    uint64_t size = 0;
    poold_pool *pool = NULL;
    poold_pool_info info = {.size = sizeof info};
    if (!argument_uint64(number, "size", &size) || !endpoint_enter(self))
        return NULL;
    int error = WITHOUT_GIL(poold_open_size(self->target, size, &pool));
    if (error || (error = poold_pool_get_info(pool, &info)))
        return endpoint_leave(self, error_raise(error));
    return endpoint_leave(self, PyUnicode_FromString(info.name));
}

typedef int claim_fn(poold_client *client, poold_handle ticket, poold_slot *out, poold_site *site);

static PyObject *take_by_number(struct endpoint *self, const struct signature *signature,
                                claim_fn *claim, FAST_PARAMETERS)
{
    PyObject *given[MAX_ARGUMENTS];
    poold_handle ticket = 0;
    poold_site *site;
    poold_slot slot;
    if (!arguments_sort(signature, values, count, keywords, given) ||
        !argument_uint64(given[0], signature->names[0], &ticket) ||
        !argument_site(given[1], &site) || !endpoint_enter(self))
        return NULL;
    int error = WITHOUT_GIL(claim(self->target, ticket, &slot, site));
    return endpoint_leave(self, slot_new(error, self->connection, &slot, site, true));
}

static PyObject *client_claim(struct endpoint *self, FAST_PARAMETERS)
{
    return take_by_number(self, &(struct signature){"claim", 1, {"ticket", "site"}}, poold_claim_at,
                          values, count, keywords);
}

static PyObject *client_withdraw(struct endpoint *self, FAST_PARAMETERS)
{
    return take_by_number(self, &(struct signature){"withdraw", 1, {"ticket", "site"}},
                          poold_withdraw_at, values, count, keywords);
}

static PyObject *client_join(struct endpoint *self, FAST_PARAMETERS)
{
    return take_by_number(self, &(struct signature){"join", 1, {"handle", "site"}}, poold_join_at,
                          values, count, keywords);
}

static PyObject *client_keeper(struct endpoint *self, PyObject *argument)
{
    poold_keeper keeper = 0;
    int who = 0;
    if (!PyArg_Parse(argument, "i", &who) || !endpoint_enter(self))
        return NULL;
    int error = WITHOUT_GIL(poold_get_keeper(self->target, who, &keeper));
    return endpoint_leave(self, error ? error_raise(error) : PyLong_FromUnsignedLongLong(keeper));
}

static PyObject *client_define_template(struct endpoint *self, PyObject *arguments)
{
    poold_template_definition definition = {.size = sizeof definition};
    const char *name, *parts[MAX_STRINGS + 1];
    PyObject *bytes, *names;
    if (!PyArg_ParseTuple(arguments, "sSzOp", &name, &bytes, &definition.pool_name, &names,
                          &definition.replace) ||
        !argument_strings(names, "parts", parts) || !endpoint_enter(self))
        return NULL;
    definition.bytes = PyBytes_AsString(bytes);
    definition.length = (size_t)PyBytes_Size(bytes);
    definition.parts = parts;
    int error = WITHOUT_GIL(poold_template_define(self->target, name, &definition));
    return endpoint_leave(self, none_or_raise(error));
}

static PyObject *client_remove_template(struct endpoint *self, PyObject *argument)
{
    const char *name;
    if (!PyArg_Parse(argument, "s", &name) || !endpoint_enter(self))
        return NULL;
    int error = WITHOUT_GIL(poold_template_remove(self->target, name));
    return endpoint_leave(self, none_or_raise(error));
}

static bool put_scalar(poold_request *request, const char *key, PyObject *value)
{
    const char *text;
    if (PyBool_Check(value)) {
        poold_request_set_bool(request, key, value == Py_True);
    } else if (PyLong_Check(value)) {
        int overflow = 0;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (overflow)
            poold_request_set_handle(request, key, PyLong_AsUnsignedLongLong(value));
        else
            poold_request_set_int(request, key, number);
    } else if (PyUnicode_Check(value) && PyArg_Parse(value, "s", &text)) {
        poold_request_set_text(request, key, text);
    } else if (value != Py_None && !PyErr_Occurred()) {
        PyErr_Format(PyExc_TypeError, "%s must be a str, an int, a bool or a dict of those", key);
    }
    return !PyErr_Occurred();
}

static bool put_keys(poold_request *request, PyObject *keys, bool may_nest)
{
    PyObject *name, *value;
    const char *key;
    for (Py_ssize_t position = 0; PyDict_Next(keys, &position, &name, &value);) {
        if (!PyArg_Parse(name, "s", &key))
            return false;
        if (may_nest && PyDict_Check(value)) {
            poold_request_begin_map(request, key);
            if (!put_keys(request, value, false))
                return false;
            poold_request_end_map(request);
        } else if (!put_scalar(request, key, value)) {
            return false;
        }
    }
    return true;
}

struct query {
    poold_client *client;
    poold_request *request;
    char *json;
};

static int run_query(void *context, int wait_ms)
{
    struct query *query = context;
    return poold_request_run(query->client, query->request, wait_ms, &query->json);
}

static PyObject *client_request(struct endpoint *self, PyObject *arguments)
{
    const char *method;
    PyObject *keys;
    int wait_ms = 0, error = RAISED;
    if (!PyArg_ParseTuple(arguments, "sO!i", &method, &PyDict_Type, &keys, &wait_ms) ||
        !endpoint_enter(self))
        return NULL;
    struct query query = {self->target, poold_request_new(method), NULL};
    if (put_keys(query.request, keys, true))
        error = signals_run_attempt(run_query, &query, wait_ms);
    else
        poold_request_run(NULL, query.request, 0, NULL); /* with no client, this only frees it */
    if (error)
        return endpoint_leave(self, error_raise(error));
    PyObject *result = PyBytes_FromString(query.json);
    free(query.json);
    return endpoint_leave(self, result);
}

static PyObject *get_id(struct endpoint *self, void *Py_UNUSED(closure))
{
    if (!endpoint_enter(self))
        return NULL;
    return endpoint_leave(self, PyLong_FromUnsignedLongLong(poold_client_id(self->target)));
}

static PyMethodDef methods[] = {
    {"close", (PyCFunction)client_close, METH_NOARGS,
     "close($self)\n--\n\nDisconnects, once no view is alive and no call is in progress."},
    FAST_METHOD("acquire", client_acquire,
                "acquire($self, size, timeout=None, site=None)\n--\n\n"
                "Takes a slot of the smallest size class that has `size` bytes."),
    FAST_METHOD("claim", client_claim,
                "claim($self, ticket, site=None)\n--\n\nTakes the slot that a ticket stands for."),
    FAST_METHOD("withdraw", client_withdraw,
                "withdraw($self, ticket, site=None)\n--\n\nClaims this client's own offer."),
    {"release_many", (PyCFunction)batch_release, METH_O,
     "release_many($self, slots, /)\n--\n\nReleases each slot, in one exchange with the daemon."},
    FAST_METHOD("_acquire_assembly", batch_acquire_assembly, NULL),
    {"_open_size", (PyCFunction)client_open_size, METH_O, NULL},
    FAST_METHOD("join", client_join,
                "join($self, handle, site=None)\n--\n\n"
                "Reads a shared slot, by the handle that it had before it was shared."),
    {"_keeper", (PyCFunction)client_keeper, METH_O, NULL},
    {"remove_template", (PyCFunction)client_remove_template, METH_O,
     "remove_template($self, name, /)\n--\n\nRemoves a template."},
    {"_latest", (PyCFunction)message_latest, METH_VARARGS, NULL},
    {"_sender_info", (PyCFunction)message_sender_info, METH_O, NULL},
    {"_open", (PyCFunction)client_open, METH_VARARGS, NULL},
    {"_define_template", (PyCFunction)client_define_template, METH_VARARGS, NULL},
    {"_request", (PyCFunction)client_request, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"id", (getter)get_id, NULL, "The number under which poolctl shows this client.", NULL},
    {0},
};

ENDPOINT_SPEC(client_spec, "_Client", {Py_tp_methods, methods}, {Py_tp_getset, properties});
