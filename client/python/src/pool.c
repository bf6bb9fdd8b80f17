/* Pools and templates, which slots are acquired from. */
#include "client/python/src/arguments.h"
#include "client/python/src/batch.h"
#include "client/python/src/endpoint.h"
#include "client/python/src/errors.h"
#include "client/python/src/interrupt.h"
#include "client/python/src/pending.h"
#include "client/python/src/site.h"
#include "client/python/src/slot.h"

/* Parses the arguments, and begins a call. */
static bool acquire_begin(struct endpoint *self, struct slot_call *call, FAST_PARAMETERS)
{
    static const struct signature signature = {"acquire", 0, {"timeout", "ttl", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    *call = (struct slot_call){.options = {sizeof call->options, .timeout_ms = -1}};
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[0], "timeout", &call->options.timeout_ms) ||
        !argument_ms(given[1], "ttl", &call->options.ttl_ms) ||
        !argument_site(given[2], &call->site) || !endpoint_enter(self))
        return false;
    call->target = self->target;
    return true;
}

static PyObject *acquire_finish(struct endpoint *self, const struct slot_call *call, int error)
{
    return endpoint_leave(self, slot_new(error, self->connection, &call->slot, call->site, false));
}

/* ---- Pools ---- */

/* Returns (slot_size, direct). */
static PyObject *pool_open(struct endpoint *self, PyObject *arguments)
{
    const char *name, *strings[MAX_STRINGS + 1];
    poold_pool_definition definition = {sizeof definition, .settings = strings};
    struct endpoint *client;
    PyObject *settings;
    int read_only = 0, error = 0;
    if (!PyArg_ParseTuple(arguments, "O!spOp", client_type, &client, &name, &read_only, &settings,
                          &definition.ephemeral) ||
        !argument_strings(settings, "settings", strings) || !endpoint_enter(client))
        return NULL;

    poold_pool *pool = NULL;
    poold_pool_info info = {.size = sizeof info};
    if (strings[0] || definition.ephemeral)
        error = WITHOUT_GIL(poold_open_or_create(client->target, name, &definition, &pool));
    else if (read_only)
        error = WITHOUT_GIL(poold_open_read_only(client->target, name, &pool));
    else
        error = WITHOUT_GIL(poold_open(client->target, name, &pool));
    if (error || (error = poold_pool_get_info(pool, &info)))
        return endpoint_leave(client, error_raise(error));
    if (endpoint_adopt(self, client->connection, pool))
        self->is_direct = info.direct;
    else if (!connection_close_pool(client->connection, pool))
        return endpoint_leave(client, NULL);
    return endpoint_leave(client,
                          Py_BuildValue("(nO)", info.slot_size, info.direct ? Py_True : Py_False));
}

static PyObject *pool_close(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    if (!endpoint_begin_close(self))
        Py_RETURN_NONE;
    bool is_noted = connection_close_pool(self->connection, self->target);
    return endpoint_leave(self, is_noted ? Py_NewRef(Py_None) : NULL);
}

static int acquire_from_pool(void *context, int timeout_ms)
{
    struct slot_call *call = context;
    call->options.timeout_ms = timeout_ms;
    return poold_acquire_with_at(call->target, &call->slot, 1, &call->options, call->site);
}

static bool take_idle(struct slot_call *call)
{
    return !call->options.ttl_ms && !poold_pool_is_interrupted(call->target) &&
           poold_acquire_idle_at(call->target, &call->slot, call->site) == 0;
}

static PyObject *pool_acquire(struct endpoint *self, FAST_PARAMETERS)
{
    struct slot_call call;
    if (!acquire_begin(self, &call, values, count, keywords))
        return NULL;
    if (take_idle(&call))
        return acquire_finish(self, &call, 0);
    int error = endpoint_wait(self, acquire_from_pool, &call, call.options.timeout_ms, false);
    return acquire_finish(self, &call, error);
}

/* Returns a slot, or a pending acquire. */
static PyObject *pool_start(struct endpoint *self, FAST_PARAMETERS)
{
    struct slot_call call;
    if (!acquire_begin(self, &call, values, count, keywords))
        return NULL;
    if (take_idle(&call))
        return acquire_finish(self, &call, 0);
    return endpoint_leave(self,
                          pending_start(self->connection, self->target, &call.options, call.site));
}

static PyObject *pool_try_acquire(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    struct slot_call call = {.site = site_of_caller()};
    int error = 0;
    if (!endpoint_enter(self))
        return NULL;
    if (self->is_direct)
        error = poold_try_acquire_at(self->target, &call.slot, call.site);
    else
        error = WITHOUT_GIL(poold_try_acquire_at(self->target, &call.slot, call.site));
    if (error == POOLD_E_EXHAUSTED)
        return endpoint_leave(self, Py_NewRef(Py_None));
    return acquire_finish(self, &call, error);
}

static PyObject *resize(struct endpoint *self, int (*how)(poold_pool *, size_t), PyObject *number)
{
    uint64_t slots = 0;
    if (!argument_uint64(number, "slots", &slots) || !endpoint_enter(self))
        return NULL;
    int error = WITHOUT_GIL(how(self->target, slots));
    return endpoint_leave(self, none_or_raise(error));
}

static PyObject *pool_prewarm(struct endpoint *self, PyObject *slots)
{
    return resize(self, poold_prewarm, slots);
}

static PyObject *pool_shrink(struct endpoint *self, PyObject *slots)
{
    return resize(self, poold_shrink, slots);
}

/* Returns (address, size, slots). */
static PyObject *pool_pin(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    size_t slots = 0;
    poold_pool_info info = {.size = sizeof info};
    if (!endpoint_enter(self))
        return NULL;
    int error = WITHOUT_GIL(poold_pin(self->target, &slots));
    if (error || (error = poold_pool_get_info(self->target, &info)))
        return endpoint_leave(self, error_raise(error));
    return endpoint_leave(
        self, Py_BuildValue("(Nnn)", PyLong_FromVoidPtr(info.base), slots * info.stride, slots));
}

static PyObject *pool_unpin(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    if (!endpoint_enter(self))
        return NULL;
    return endpoint_leave(self, none_or_raise(WITHOUT_GIL(poold_unpin(self->target))));
}

static PyMethodDef pool_methods[] = {
    FAST_METHOD("acquire", pool_acquire,
                "acquire($self, timeout=None, ttl=None, site=None)\n--\n\n"
                "Takes a slot, waiting up to `timeout` seconds for one to be released."),
    FAST_METHOD("acquire_many", batch_acquire,
                "acquire_many($self, count, timeout=None, ttl=None, site=None)\n--\n\n"
                "Takes `count` slots, or none."),
    {"unpin", (PyCFunction)pool_unpin, METH_NOARGS, "unpin($self)\n--\n\nEnds this client's pin."},
    {"_pin", (PyCFunction)pool_pin, METH_NOARGS, NULL},
    {"try_acquire", (PyCFunction)pool_try_acquire, METH_NOARGS,
     "try_acquire($self)\n--\n\nTakes an idle slot, or returns None."},
    {"prewarm", (PyCFunction)pool_prewarm, METH_O,
     "prewarm($self, slots, /)\n--\n\nGrows the pool to at least that many slots."},
    {"shrink", (PyCFunction)pool_shrink, METH_O,
     "shrink($self, slots, /)\n--\n\nGives up idle slots until the pool has that many."},
    {"close", (PyCFunction)pool_close, METH_NOARGS,
     "close($self)\n--\n\nCloses the pool, once this client has given up its slots."},
    INTERRUPT_METHODS,
    {"_open", (PyCFunction)pool_open, METH_VARARGS, NULL},
    FAST_METHOD("_start", pool_start, NULL),
    {0},
};

static PyGetSetDef pool_properties[] = {INTERRUPT_PROPERTY, {0}};

ENDPOINT_SPEC(pool_spec, "_Pool", {Py_tp_methods, pool_methods}, {Py_tp_getset, pool_properties});

/* ---- Templates ---- */

static PyObject *template_open(struct endpoint *self, PyObject *arguments)
{
    struct endpoint *client;
    const char *name;
    poold_template *template = NULL;
    if (!PyArg_ParseTuple(arguments, "O!s", client_type, &client, &name) || !endpoint_enter(client))
        return NULL;
    int error = WITHOUT_GIL(poold_template_open(client->target, name, &template));
    self->is_template = true;
    if (!error && !endpoint_adopt(self, client->connection, template))
        poold_template_close(template);
    return endpoint_leave(client, none_or_raise(error));
}

static int acquire_from_template(void *context, int timeout_ms)
{
    struct slot_call *call = context;
    call->options.timeout_ms = timeout_ms;
    return poold_acquire_template_at(call->target, &call->slot, &call->options, call->site);
}

static PyObject *template_acquire(struct endpoint *self, FAST_PARAMETERS)
{
    struct slot_call call;
    if (!acquire_begin(self, &call, values, count, keywords))
        return NULL;
    int error = endpoint_wait(self, acquire_from_template, &call, call.options.timeout_ms, false);
    return acquire_finish(self, &call, error);
}

static PyMethodDef template_methods[] = {
    FAST_METHOD("acquire", template_acquire,
                "acquire($self, timeout=None, ttl=None, site=None)\n--\n\n"
                "Takes a slot that starts with the template's bytes, and any parts."),
    {"_open", (PyCFunction)template_open, METH_VARARGS, NULL},
    {0},
};

ENDPOINT_SPEC(template_spec, "_Template", {Py_tp_methods, template_methods});
