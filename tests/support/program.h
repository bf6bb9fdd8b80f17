/* Running a program, with its output captured in files. Results last until the test ends. */
#pragma once

#include <stdbool.h>

#include "tests/support/child.h"

/* A NULL-terminated list, for `argv` and `env`. */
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
    /* Set by program_finish(): */
    int status; /* as from child_wait() */
    char *out, *err;
};

struct program *program_start(const struct program_options *options);
/* Waits for its end, and returns it. */
struct program *program_finish(struct program *program);
/* Both steps. `env` may be NULL. */
struct program *program_run(const char *const *argv, const char *const *env);

/* A failure shows the output. */
#define assert_status(program, expected) program_check_status(__FILE__, __LINE__, program, expected)
void program_check_status(const char *file, int line, const struct program *program, int expected);
