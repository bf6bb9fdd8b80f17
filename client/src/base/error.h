/* The calling thread's last error. */
#pragma once

#include "client/src/base/thread.h"
#include "proto/wire/errors.h"

/* Each records the thread's last error, and returns it. Only the first makes no system call. */
static inline int error_set(int error, const char *static_message)
{
    this_thread.last_error = static_message;
    return error;
}

int error_from(const struct failure *failure);
int error_format(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* With the error's fixed description; passes 0 through. */
static inline int error_set_code(int error)
{
    if (error)
        error_set(error, error_text(error));
    return error;
}
