/* What clients, pools, templates and channels have in common: each stands for something of the
 * library's, which it opens when first used in a process. For that it calls its own _reopen(),
 * written in Python, so an object that was unpickled or inherited through fork just works. */
#pragma once

#include "client/python/src/connection.h"

struct endpoint {
    PyObject ob_base;
    struct connection *connection; /* NULL until it is opened */
    void *target;
    void (*close_target)(void *target); /* once it is closed and no call is using it; or NULL */
    size_t calls;
    bool is_closed;
    bool is_direct; /* of a pool; of a channel, whether its last slot's pool was */
};

/* Larger than their base, so that Python lets no object be of two kinds, or change its kind. */
#define ENDPOINT_KIND_SIZE (sizeof(struct endpoint) + sizeof(void *))

/* One call that may wait for `timeout_ms`. It runs without the GIL. */
typedef int attempt_fn(void *context, int timeout_ms);

extern PyType_Spec endpoint_spec, client_spec, pool_spec, template_spec, channel_spec;
extern PyTypeObject *client_type;

/* Begins a call, or raises and returns false. */
bool endpoint_enter(struct endpoint *endpoint);
/* Ends it, and returns `result`. Raise first. */
PyObject *endpoint_leave(struct endpoint *endpoint, PyObject *result);
/* False, changing nothing, if another thread has opened or closed it meanwhile. */
bool endpoint_adopt(struct endpoint *endpoint, struct connection *connection, void *target);
/* Marks it closed. True if it was open in this process: a call has then begun, as above. */
bool endpoint_begin_close(struct endpoint *endpoint);

/* Repeats the attempt after each signal whose handler does not raise. With `in_slices`, for waits
 * whose timeout is no audit event, it also notices a close. Returns 0, RAISED or an error. */
int endpoint_wait(struct endpoint *endpoint, attempt_fn *attempt, void *context, int timeout_ms,
                  bool in_slices);
