/* What every part of the fuzzing rig needs.
 *
 * fuzz.mk links the daemon into one object and the library into another. Inside the first, each
 * function that host_*.c has a stand-in for is replaced by it; inside the second, those of guest.c.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Starts the definition of a stand-in. */
#define MOCK(result, name)          \
    __typeof__(name) __wrap_##name; \
    result __wrap_##name

/* A finding, unless it holds. */
#define expect(condition, ...) \
    ((condition) ? (void)0     \
                 : (fprintf(stderr, "finding: " __VA_ARGS__), fputc('\n', stderr), abort()))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
