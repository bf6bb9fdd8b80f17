/* What clients, pools, templates and channels have in common: each stands for something of the
 * library's, which it opens when first used in a process. For that it calls its own _reopen(),
 * written in Python, so an object that was unpickled or inherited through fork just works. */
#pragma once

#include "client/python/src/connection.h"
#include "client/python/src/signals.h"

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

/* The longest that a wait goes on without a look at signals. */
#define SLICE_MS 200

extern PyType_Spec endpoint_spec;
extern PyTypeObject *client_type;

/* Call in a forked child. */
void endpoints_after_fork(void);
/* Begins a call, or raises and returns false. */
bool endpoint_enter(struct endpoint *endpoint);
/* Ends it, and returns `result`. Raise first. */
PyObject *endpoint_leave(struct endpoint *endpoint, PyObject *result);
/* False, changing nothing, if another thread has opened or closed it meanwhile. */
bool endpoint_adopt(struct endpoint *endpoint, struct connection *connection, void *target);
/* Marks it closed. True if it was open in this process: a call has then begun, as above. */
bool endpoint_begin_close(struct endpoint *endpoint);

/* Waits until the attempt is over, or a signal's handler raises. A channel's wait is made
 * `in_slices`, since its timeout is no audit event and it has no place to lose, and so also notices
 * a close. Any other calls signals_check(). Returns 0, RAISED or an error. */
int endpoint_wait(struct endpoint *endpoint, attempt_fn *attempt, void *context, int timeout_ms,
                  bool in_slices);
