/* The calling thread's last error, which poold_last_error() returns. Each call here sets it, and
 * returns its code. The inline ones never allocate or make a system call. */
#pragma once

#include "client/src/base/thread.h"
#include "proto/wire/errors.h"

static inline int error_set(int error, const char *static_message)
{
    this_thread.last_error = static_message;
    return error;
}

int error_from(const struct failure *failure);
int error_format(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Uses the code's fixed description. For 0 it only returns 0. */
static inline int error_set_code(int error)
{
    if (error)
        error_set(error, error_text(error));
    return error;
}
