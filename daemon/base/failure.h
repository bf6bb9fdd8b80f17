/* Adds the daemon's own shorthands to fail(). */
#pragma once

#include "proto/wire/errors.h"

/* The work would block the loop, so it has been undone, to be tried again. No client sees this. */
#define E_LATER (-1000)

#define NO_MEMORY_TEXT "the daemon is out of memory"
#define fail_no_memory(failure) fail(failure, E_SYSTEM, NO_MEMORY_TEXT)
/* Calls fail() and gives NULL, for a function that returns a pointer. */
#define fail_null(...) (fail(__VA_ARGS__), NULL)
