/* Every part of the fuzzing harness includes this.
 *
 * fuzz.mk links the daemon into one object and the library into another. In the first, the mocks of
 * daemon_*.c replace the functions of the same names. In the second, those of library.c do. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Starts the definition of a mock, for the linker's --wrap. */
#define MOCK(result, name)          \
    __typeof__(name) __wrap_##name; \
    result __wrap_##name

/* Reports a finding and aborts, unless the condition holds. */
#define expect(condition, ...) \
    ((condition) ? (void)0     \
                 : (fprintf(stderr, "finding: " __VA_ARGS__), fputc('\n', stderr), abort()))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
