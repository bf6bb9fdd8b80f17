/* Pools and templates, which slots are acquired from. */
#include "client/python/src/arguments.h"
#include "client/python/src/endpoint.h"
#include "client/python/src/errors.h"
#include "client/python/src/pending.h"
#include "client/python/src/site.h"
#include "client/python/src/slot.h"

struct acquire_call {
    void *source;
    int timeout_ms;
    int ttl_ms;
    poold_site *site;
    poold_slot slot;
};

static bool acquire_parse(struct acquire_call *call, FAST_PARAMETERS)
{
    static const struct signature signature = {"acquire", 0, {"timeout", "ttl", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    *call = (struct acquire_call){.timeout_ms = -1};
    return arguments_sort(&signature, values, count, keywords, given) &&
           argument_ms(given[0], "timeout", &call->timeout_ms) &&
           argument_ms(given[1], "ttl", &call->ttl_ms) && argument_site(given[2], &call->site);
}

static poold_acquire_options acquire_options(const struct acquire_call *call, int timeout_ms)
{
    return (poold_acquire_options){sizeof(poold_acquire_options), timeout_ms, call->ttl_ms, NULL};
}

static PyObject *acquire_finish(struct endpoint *self, const struct acquire_call *call, int error)
{
    return endpoint_leave(self, error ? error_raise(error)
                                      : slot_new(self->connection, &call->slot, call->site, false));
}

/* ---- Pools ---- */

struct open_options {
    const char *name;
    int read_only;
    bool may_create;
    poold_pool_definition definition;
};

static int open_pool(poold_client *client, const struct open_options *how, poold_pool **out)
{
    if (how->may_create)
        return poold_open_or_create(client, how->name, &how->definition, out);
    return (how->read_only ? poold_open_read_only : poold_open)(client, how->name, out);
}

/* Returns (slot_size, direct). */
static PyObject *pool_open(struct endpoint *self, PyObject *arguments)
{
    const char *strings[MAX_STRINGS + 1];
    struct open_options how = {.definition = {sizeof how.definition, .settings = strings}};
    struct endpoint *client;
    PyObject *settings;
    if (!PyArg_ParseTuple(arguments, "O!spOp", client_type, &client, &how.name, &how.read_only,
                          &settings, &how.definition.ephemeral) ||
        !argument_strings(settings, "settings", strings) || !endpoint_enter(client))
        return NULL;
    how.may_create = strings[0] || how.definition.ephemeral;

    poold_pool *pool = NULL;
    poold_pool_info info = {.size = sizeof info};
    int error = 0;
    WITHOUT_GIL(error = open_pool(client->target, &how, &pool));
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
    struct acquire_call *call = context;
    poold_acquire_options options = acquire_options(call, timeout_ms);
    return poold_acquire_with_at(call->source, &call->slot, 1, &options, call->site);
}

static bool take_idle(struct acquire_call *call)
{
    return !call->ttl_ms && poold_acquire_idle_at(call->source, &call->slot, call->site) == 0;
}

static PyObject *pool_acquire(struct endpoint *self, FAST_PARAMETERS)
{
    struct acquire_call call;
    if (!acquire_parse(&call, values, count, keywords) || !endpoint_enter(self))
        return NULL;
    call.source = self->target;
    if (take_idle(&call))
        return acquire_finish(self, &call, 0);
    return acquire_finish(self, &call,
                          endpoint_wait(self, acquire_from_pool, &call, call.timeout_ms, false));
}

/* Returns a slot, or a pending acquire. */
static PyObject *pool_start(struct endpoint *self, FAST_PARAMETERS)
{
    struct acquire_call call;
    if (!acquire_parse(&call, values, count, keywords) || !endpoint_enter(self))
        return NULL;
    call.source = self->target;
    if (take_idle(&call))
        return acquire_finish(self, &call, 0);
    poold_acquire_options options = acquire_options(&call, call.timeout_ms);
    return endpoint_leave(self, pending_start(self->connection, self->target, &options, call.site));
}

static PyObject *pool_try_acquire(struct endpoint *self, PyObject *Py_UNUSED(unused))
{
    struct acquire_call call = {.site = site_of_caller()};
    int error = 0;
    if (!endpoint_enter(self))
        return NULL;
    if (self->is_direct)
        error = poold_try_acquire_at(self->target, &call.slot, call.site);
    else
        WITHOUT_GIL(error = poold_try_acquire_at(self->target, &call.slot, call.site));
    if (error == POOLD_E_EXHAUSTED)
        return endpoint_leave(self, Py_NewRef(Py_None));
    return acquire_finish(self, &call, error);
}

static PyObject *resize(struct endpoint *self, int (*how)(poold_pool *, size_t), PyObject *number)
{
    uint64_t slots = 0;
    int error = 0;
    if (!argument_uint64(number, "slots", &slots) || !endpoint_enter(self))
        return NULL;
    WITHOUT_GIL(error = how(self->target, slots));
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

static PyMethodDef pool_methods[] = {
    FAST_METHOD("acquire", pool_acquire,
                "acquire($self, timeout=None, ttl=None, site=None)\n--\n\n"
                "Takes a slot, waiting up to `timeout` seconds for one to be released."),
    {"try_acquire", (PyCFunction)pool_try_acquire, METH_NOARGS,
     "try_acquire($self)\n--\n\nTakes an idle slot, or returns None."},
    {"prewarm", (PyCFunction)pool_prewarm, METH_O,
     "prewarm($self, slots, /)\n--\n\nGrows the pool to at least that many slots."},
    {"shrink", (PyCFunction)pool_shrink, METH_O,
     "shrink($self, slots, /)\n--\n\nGives up idle slots until the pool has that many."},
    {"close", (PyCFunction)pool_close, METH_NOARGS,
     "close($self)\n--\n\nCloses the pool, once this client has given up its slots."},
    {"_open", (PyCFunction)pool_open, METH_VARARGS, NULL},
    FAST_METHOD("_start", pool_start, NULL),
    {0},
};

PyType_Spec pool_spec = {
    .name = "poolclient._core._Pool",
    .basicsize = ENDPOINT_KIND_SIZE,
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_methods, pool_methods}, {0}},
};

/* ---- Templates ---- */

static PyObject *template_open(struct endpoint *self, PyObject *arguments)
{
    struct endpoint *client;
    const char *name;
    poold_template *template = NULL;
    int error = 0;
    if (!PyArg_ParseTuple(arguments, "O!s", client_type, &client, &name) || !endpoint_enter(client))
        return NULL;
    WITHOUT_GIL(error = poold_template_open(client->target, name, &template));
    if (!error)
        endpoint_adopt(self, client->connection, template);
    return endpoint_leave(client, none_or_raise(error));
}

static int acquire_from_template(void *context, int timeout_ms)
{
    struct acquire_call *call = context;
    poold_acquire_options options = acquire_options(call, timeout_ms);
    return poold_acquire_template_at(call->source, &call->slot, &options, call->site);
}

static PyObject *template_acquire(struct endpoint *self, FAST_PARAMETERS)
{
    struct acquire_call call;
    if (!acquire_parse(&call, values, count, keywords) || !endpoint_enter(self))
        return NULL;
    call.source = self->target;
    return acquire_finish(
        self, &call, endpoint_wait(self, acquire_from_template, &call, call.timeout_ms, false));
}

static PyMethodDef template_methods[] = {
    FAST_METHOD("acquire", template_acquire,
                "acquire($self, timeout=None, ttl=None, site=None)\n--\n\n"
                "Takes a slot that starts with the template's bytes, and any parts."),
    {"_open", (PyCFunction)template_open, METH_VARARGS, NULL},
    {0},
};

PyType_Spec template_spec = {
    .name = "poolclient._core._Template",
    .basicsize = ENDPOINT_KIND_SIZE,
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_methods, template_methods}, {0}},
};
