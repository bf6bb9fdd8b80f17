/* The failure that any layer may have to report. */
#pragma once

#include "proto/wire/errors.h"

static inline int fail_no_memory(struct failure *failure)
{
    return fail(failure, E_SYSTEM, "the daemon is out of memory");
}
