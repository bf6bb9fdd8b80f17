#include "client/src/base/error.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/text.h"

#define X(name, value, code, text) static_assert(POOLD_E_##name == (value), "one numbering");
ERROR_MAP(X)
#undef X

int error_from(const struct failure *failure)
{
    if (!this_thread.error_buffer) {
        this_thread.error_buffer = malloc(sizeof failure->message);
        thread_watch_exit();
    }
    if (!this_thread.error_buffer)
        return error_set_code(failure->code);
    return error_set(failure->code, text_clean(this_thread.error_buffer, sizeof failure->message,
                                               failure->message));
}

int error_format(int error, const char *format, ...)
{
    struct failure failure = {.code = error};
    va_list args;
    va_start(args, format);
    vsnprintf(failure.message, sizeof failure.message, format, args);
    va_end(args);
    error_from(&failure);
    return error;
}
