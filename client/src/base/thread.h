/* What the library keeps for each thread: its lane of hints in every pool (poold_lane_v1), and its
 * last error. */
#pragma once

#include <stdint.h>

#include "client/include/poolclient.h"
#include "client/include/poolclient_inline.h"
#include "proto/wire/errors.h"

/* Lane 0 is that of threads that have none yet, and stays empty. Further threads share lanes. */
#define LANES 64

struct thread {

    uint32_t serial;
    const char *last_error;
    char *error_buffer;
};

/* Initial-exec, so that reading it is one load; and small, so that dlopen finds room for it. */
extern _Thread_local struct thread this_thread
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* Gives the thread a lane, if it has none. */
void thread_enrol(void);

/* Each records the thread's last error, and returns it. Only the first makes no system call. */
static inline int error_set(int error, const char *static_message)
{
    this_thread.last_error = static_message;
    return error;
}

int error_from(const struct failure *failure);
int error_format(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* With the error's fixed description; passes 0 through. */
static inline int error_plain(int error)
{
    return error ? error_set(error, error_text(error)) : 0;
}
