/* These run a program, and capture its output in files. Results last until the test ends. */
#pragma once

#include <stdbool.h>

#include "tests/support/child.h"

/* Makes a NULL-terminated list, for `argv` and `env`. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct program_options {
    const char *const *argv; /* argv[0] is looked up in PATH if it has no slash */
    const char *const *env;  /* "NAME=value" sets, and "NAME" unsets */
    child_fn *prepare;       /* runs in the child just before exec */
    void *context;
    bool piped; /* stdin and stdout are the child's pipes, rather than /dev/null and a file */
};

struct program {
    struct child *child;
    const char *out_path, *err_path;
    /* program_finish() sets the rest. */
    int status; /* as from child_wait() */
    char *out, *err;
};

struct program *program_start(const struct program_options *options);
/* Waits for the program to end, and returns `program`. */
struct program *program_finish(struct program *program);
/* Starts a program and waits for it to end. `env` may be NULL. */
struct program *program_run(const char *const *argv, const char *const *env);

/* Requires this exit status, and shows the output on a failure. */
#define assert_status(program, expected) program_check_status(__FILE__, __LINE__, program, expected)
void program_check_status(const char *file, int line, const struct program *program, int expected);
