#include "client/python/src/batch.h"

#include "client/python/src/errors.h"
#include "client/python/src/loan.h"
#include "client/python/src/move.h"
#include "client/python/src/site.h"
#include "proto/wire/limits.h"

/* What a call works on while it runs without the GIL. */
struct batch {
    void *target;
    poold_site *site;
    poold_slot *slots;
    size_t count;
    size_t done;
    poold_acquire_options options;
    const poold_source *sources;
};

#define BATCH __attribute__((cleanup(batch_free))) struct batch

static void batch_free(struct batch *batch)
{
    PyMem_Free(batch->slots);
}

static bool batch_allocate(struct batch *batch, size_t count)
{
    batch->count = count;
    batch->options.size = sizeof batch->options;
    batch->slots = PyMem_Calloc(count, sizeof *batch->slots);
    return batch->slots || PyErr_NoMemory();
}

static bool batch_of_count(struct batch *batch, PyObject *given)
{
    uint64_t count = 0;
    if (!argument_uint64(given, "count", &count))
        return false;
    if (!count || count > LIMIT_ACQUIRE_BATCH)
        return PyErr_Format(error_class(POOLD_E_INVALID), "count must be 1 to %d, not %R",
                            LIMIT_ACQUIRE_BATCH, given);
    return batch_allocate(batch, count);
}

/* Returns the slots in a tuple, which no other code can change. */
static PyObject *batch_of_slots(struct batch *batch, PyObject *given)
{
    PyObject *slots = PySequence_Tuple(given);
    for (Py_ssize_t i = 0; slots && i < PyTuple_Size(slots); i++) {
        PyObject *item = PyTuple_GetItem(slots, i);
        if (!PyObject_TypeCheck(item, slot_type)) {
            PyErr_Format(PyExc_TypeError, "a batch is made of slots, not %R", Py_TYPE(item));
            Py_CLEAR(slots);
        }
    }
    if (slots && !batch_allocate(batch, (size_t)PyTuple_Size(slots)))
        Py_CLEAR(slots);
    return slots;
}

static struct slot *slot_at(PyObject *slots, size_t index)
{
    return (struct slot *)PyTuple_GetItem(slots, (Py_ssize_t)index);
}

static bool are_all_of(const struct endpoint *self, PyObject *slots, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!slot_check(slot_at(slots, i)))
            return false;
        if (slot_at(slots, i)->connection != self->connection)
            return PyErr_Format(error_class(POOLD_E_INVALID),
                                "slot %zu of the batch belongs to another client", i);
    }
    return true;
}

/* Wraps the slots that a call has taken, and ends it. If that fails, they are all released. */
static PyObject *finish_taking(struct endpoint *self, const struct batch *batch, int error,
                               bool was_received)
{
    if (error)
        return endpoint_leave(self, error_raise(error));
    PyObject *list = PyList_New((Py_ssize_t)batch->done);
    for (size_t i = 0; i < batch->done; i++) {
        if (!list) {
            poold_release_at(self->connection->client, batch->slots[i].handle, batch->site);
            continue;
        }
        PyObject *slot = slot_new(0, self->connection, &batch->slots[i], batch->site, was_received);
        if (!slot || PyList_SetItem(list, (Py_ssize_t)i, slot) < 0)
            Py_CLEAR(list);
    }
    return endpoint_leave(self, list);
}

static int acquire_once(void *context, int timeout_ms)
{
    struct batch *batch = context;
    batch->options.timeout_ms = timeout_ms;
    return poold_acquire_with_at(batch->target, batch->slots, batch->count, &batch->options,
                                 batch->site);
}

PyObject *batch_acquire(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {
        "acquire_many", 1, {"count", "timeout", "ttl", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    BATCH batch = {0};
    int timeout_ms = -1;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !batch_of_count(&batch, given[0]) || !argument_ms(given[1], "timeout", &timeout_ms) ||
        !argument_ms(given[2], "ttl", &batch.options.ttl_ms) ||
        !argument_site(given[3], &batch.site) || !endpoint_enter(self))
        return NULL;
    batch.target = self->target;
    batch.done = batch.count;
    int error = endpoint_wait(self, acquire_once, &batch, timeout_ms, false);
    return finish_taking(self, &batch, error, false);
}

static int receive_once(void *context, int timeout_ms)
{
    struct batch *batch = context;
    return poold_recv_many_at(batch->target, batch->slots, batch->count, timeout_ms, &batch->done,
                              batch->site);
}

PyObject *batch_receive(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"recv_many", 1, {"count", "timeout", "site"}};
    PyObject *given[MAX_ARGUMENTS];
    BATCH batch = {0};
    int timeout_ms = -1;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !batch_of_count(&batch, given[0]) || !argument_ms(given[1], "timeout", &timeout_ms) ||
        !argument_site(given[2], &batch.site) || !endpoint_enter(self))
        return NULL;
    batch.target = self->target;
    int error = endpoint_wait(self, receive_once, &batch, timeout_ms, true);
    return finish_taking(self, &batch, error, true);
}

static int send_rest(void *context, int timeout_ms)
{
    struct batch *batch = context;
    size_t sent = 0;
    int error = poold_send_many_at(batch->target, batch->slots + batch->done,
                                   batch->count - batch->done, timeout_ms, &sent, batch->site);
    batch->done += sent;
    return error;
}

static int send_slots(struct endpoint *self, struct batch *batch, PyObject *slots, int timeout_ms)
{
    size_t begun = 0;
    int error = RAISED;
    if (!are_all_of(self, slots, batch->count))
        return RAISED;
    while (begun < batch->count &&
           slot_begin_move(slot_at(slots, begun), "send", NULL, NULL, &batch->slots[begun]))
        begun++;
    batch->target = self->target;
    if (begun == batch->count)
        error = begun ? endpoint_wait(self, send_rest, batch, timeout_ms, true) : 0;
    if (error)
        error_raise(error);
    /* Without the daemon, any of the rest may have gone. Other errors are about the first. */
    for (size_t i = 0; i < begun; i++) {
        bool shares_error = i == batch->done || error == POOLD_E_DISCONNECTED;
        slot_settle_move(slot_at(slots, i),
                         i < batch->done ? 0
                         : shares_error  ? error
                                         : RAISED,
                         false);
    }
    return error;
}

PyObject *batch_send(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"send_many", 1, {"slots", "timeout", "site"}};
    PyObject *given[MAX_ARGUMENTS], *slots, *result = NULL;
    BATCH batch = {0};
    int timeout_ms = -1;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[1], "timeout", &timeout_ms) || !argument_site(given[2], &batch.site) ||
        !(slots = batch_of_slots(&batch, given[0])))
        return NULL;
    if (endpoint_enter(self)) {
        int error = send_slots(self, &batch, slots, timeout_ms);
        result = endpoint_leave(self, error ? NULL : Py_NewRef(Py_None));
    }
    Py_DECREF(slots);
    return result;
}

static PyObject *release_slots(struct endpoint *self, struct batch *batch, PyObject *slots)
{
    for (size_t i = 0; i < batch->count; i++)
        if (!loans_copy_out(slot_at(slots, i)))
            return NULL;
    if (!are_all_of(self, slots, batch->count))
        return NULL;
    for (size_t i = 0; i < batch->count; i++)
        if (slot_give_up(slot_at(slots, i), batch->site))
            batch->slots[batch->done++] = slot_at(slots, i)->raw;
    return none_or_raise(
        WITHOUT_GIL(poold_release_many_at(self->target, batch->slots, batch->done, batch->site)));
}

PyObject *batch_release(struct endpoint *self, PyObject *given)
{
    BATCH batch = {.site = site_of_caller()};
    PyObject *slots = batch_of_slots(&batch, given), *result = NULL;
    if (slots && endpoint_enter(self))
        result = endpoint_leave(self, release_slots(self, &batch, slots));
    Py_XDECREF(slots);
    return result;
}

static int assemble_once(void *context, int timeout_ms)
{
    struct batch *batch = context;
    batch->options.timeout_ms = timeout_ms;
    return poold_acquire_assembly_at(batch->target, batch->sources, batch->count, batch->slots,
                                     &batch->options, batch->site);
}

/* Call within a call on the client, which keeps each pool open. */
static bool find_sources(const struct endpoint *client, PyObject *pools, poold_source *sources)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(pools); i++) {
        struct endpoint *pool = (struct endpoint *)PyTuple_GetItem(pools, i);
        if (!PyObject_TypeCheck(&pool->ob_base, pool_type))
            return PyErr_Format(PyExc_TypeError, "%R is not a pool", pool);
        if (!endpoint_enter(pool))
            return false;
        bool is_ours = pool->connection == client->connection;
        sources[i] = (poold_source){.pool = pool->target};
        endpoint_leave(pool, NULL);
        if (!is_ours)
            return PyErr_Format(error_class(POOLD_E_INVALID), "%R belongs to another client", pool);
    }
    return true;
}

PyObject *batch_acquire_assembly(struct endpoint *self, FAST_PARAMETERS)
{
    static const struct signature signature = {"_acquire_assembly", 1, {"pools", "timeout"}};
    PyObject *given[MAX_ARGUMENTS];
    poold_source sources[1 + POOLD_MAX_PARTS];
    BATCH batch = {.site = site_of_caller(), .sources = sources};
    int timeout_ms = -1, error = RAISED;
    Py_ssize_t pools = 0;
    if (!arguments_sort(&signature, values, count, keywords, given) ||
        !argument_ms(given[1], "timeout", &timeout_ms) || (pools = PyTuple_Size(given[0])) < 0)
        return NULL;
    if (pools > 1 + POOLD_MAX_PARTS)
        return PyErr_Format(error_class(POOLD_E_LIMIT),
                            "a message in a queue may have %d slots, and this one needs %zd: use a "
                            "pool with larger slots",
                            1 + POOLD_MAX_PARTS, pools);
    if (!batch_allocate(&batch, (size_t)pools) || !endpoint_enter(self))
        return NULL;
    batch.target = self->target;
    if (find_sources(self, given[0], sources))
        error = endpoint_wait(self, assemble_once, &batch, timeout_ms, false);
    return endpoint_leave(self, slot_new(error, self->connection, batch.slots, batch.site, false));
}
