/* Error texts, and the library's version. */
#include "proto/wire/errors.h"
#include "client/src/base/thread.h"
#include "proto/wire/limits.h"

const char *poold_strerror(int error)
{
    return error_text(error);
}

const char *poold_last_error(void)
{
    return this_thread.last_error ? this_thread.last_error : "no error";
}

const char *poold_version(void)
{
    return POOLD_VERSION;
}
