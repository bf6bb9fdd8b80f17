/* The tracer halts a child between any two of its instructions. It uses ptrace, and works on x86-64
 * only.
 *
 * Another process can see how far the child has come only by its accesses to shared memory and its
 * system calls. So halting it just before each of those, and at the end, covers a halt after every
 * instruction. One run is single-stepped with all shared mappings protected, and each fault or
 * system call is recorded as a breakpoint. A later run can then be halted at any of them. */
#pragma once

#include <stdbool.h>

#include "tests/support/child.h"

#define TRACER_POINTS 4096

struct breakpoint {
    uintptr_t address; /* of the next instruction; 0 is the end */
    unsigned passes;   /* how often that instruction has been run before */
    bool is_commit;    /* an atomic exchange or a system call */
};

struct recording {
    size_t instructions;
    size_t count;
    struct breakpoint points[TRACER_POINTS];
};

struct tracee {
    struct child *child;
    void (*on_sleep)(void); /* may be NULL; called whenever it is about to wait on a futex */
    bool is_at_end;
};

/* Called in the child, this runs `body` under the parent's control. */
void tracer_run_traced(struct child *parent, void (*body)(void));

/* Returns with the child halted at the body's start. Skips the test if it cannot be traced. */
void tracer_attach(struct tracee *tracee);
/* Runs the child to the body's end, and records the breakpoints. */
void tracer_record(struct tracee *tracee, struct recording *out);
/* Runs the child to a breakpoint. Returns false if it took another path and came to the end. */
bool tracer_run_to(struct tracee *tracee, struct breakpoint point);
/* Runs the rest of the body. */
void tracer_finish(struct tracee *tracee);
/* Lets the child go on by itself, from the body's end. */
void tracer_detach(struct tracee *tracee);
/* Returns the module and the offset, for addr2line. */
char *tracer_describe(struct breakpoint point);
