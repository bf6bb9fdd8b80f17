/* Parses the arguments of METH_FASTCALL methods, for which the stable ABI has no parser. Converting
 * one may run Python code, so a method converts them all before it looks at any state. On failure
 * these return false with an exception. An argument that is absent or None is NULL. */
#pragma once

#include "client/python/src/interpreter.h"

#include <stdbool.h>
#include <stdint.h>

#define MAX_ARGUMENTS 5
#define MAX_STRINGS 64

#define FAST_PARAMETERS PyObject *const *values, Py_ssize_t count, PyObject *keywords
#define FAST_METHOD(name, function, doc)                                                  \
    {                                                                                     \
        name, (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS, doc \
    }

struct signature {
    const char *function;
    int required;
    const char *names[MAX_ARGUMENTS + 1];
};

bool arguments_sort(const struct signature *signature, FAST_PARAMETERS,
                    PyObject *out[MAX_ARGUMENTS]);
/* Converts seconds to milliseconds, rounding up. For NULL, this and the next leave *out alone. */
bool argument_ms(PyObject *seconds, const char *name, int *out);
bool argument_uint64(PyObject *number, const char *name, uint64_t *out);
/* Converts a tuple of strings to a list that ends with NULL, and lasts as long as the tuple. */
bool argument_strings(PyObject *tuple, const char *name, const char *out[MAX_STRINGS + 1]);

/* Converts the other way, for results. Returns NULL with an exception. */
PyObject *list_of_numbers(const uint64_t *numbers, size_t count);
