/* The base class of clients, pools, templates and channels. Each wraps an object of the library,
 * which it opens on its first use in a process by calling its own _reopen(), written in Python. So
 * an object works after being unpickled, or inherited through fork. */
#pragma once

#include "client/python/src/connection.h"
#include "client/python/src/signals.h"

struct endpoint {
    PyObject ob_base;
    struct connection *connection; /* NULL until it is opened */
    void *target;
    size_t calls;
    bool is_channel;  /* then the target is closed with it, once no call is using that */
    bool is_template; /* the same */
    bool is_closed;
    bool is_direct; /* its pool is, or a receiver's last slot's pool was */
};

/* What an acquire, a send or a receive works on while it runs without the GIL. */
struct slot_call {
    void *target; /* the endpoint's */
    poold_site *site;
    poold_slot slot;
    poold_acquire_options options;
};

/* A subclass's objects are larger than the base's, so that Python lets none be of two such classes,
 * or change its class to another. */
#define ENDPOINT_SPEC(spec, class_name, ...)                                                      \
    static PyType_Slot spec##_slots[] = {__VA_ARGS__, {0}};                                       \
    PyType_Spec spec = {"poolclient._core." class_name, sizeof(struct endpoint) + sizeof(void *), \
                        0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, spec##_slots}

/* The longest that a wait goes on without checking for signals. */
#define SLICE_MS 200

extern PyType_Spec endpoint_spec;
extern PyTypeObject *client_type, *pool_type;

void endpoints_after_fork(void);
/* Begins a call, and opens the endpoint if need be. Returns false with an exception. */
bool endpoint_enter(struct endpoint *endpoint);
/* Ends the call, and returns `result`. Raise before this, since it may change the last error. */
PyObject *endpoint_leave(struct endpoint *endpoint, PyObject *result);
/* Sets the target. False, with no change, if another thread has opened or closed it meanwhile. */
bool endpoint_adopt(struct endpoint *endpoint, struct connection *connection, void *target);
/* Marks it closed. Returns true, having begun a call, if it was open in this process. */
bool endpoint_begin_close(struct endpoint *endpoint);

/* Waits until the attempt ends, a signal handler raises or the endpoint is closed, and returns 0,
 * RAISED or an error. A channel waits `in_slices`. Other waits rely on signals_check() alone, since
 * a slice's timeout would be audited, and lose the caller's place in the queue. */
int endpoint_wait(struct endpoint *endpoint, attempt_fn *attempt, void *context, int timeout_ms,
                  bool in_slices);
