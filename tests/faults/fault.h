/* Fault injection makes the Nth allocation or system call of a program fail.
 *
 * faults.mk links fault.c into the suite and into a copy of the daemon, with --wrap for each
 * function that fault.c has a mock of. A daemon shares its plan with the suite, through the file
 * that $POOLD_FAULT_PLAN names. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct fault_plan {
    _Atomic long countdown; /* the call that brings it to 0 fails */
    _Atomic bool is_armed;
    bool is_persistent;  /* only allocations count, and all fail from that one on */
    bool ends_at_ready;  /* the daemon disarms it before it serves */
    bool for_supervisor; /* the supervisor's calls count, and not the daemon's */

    _Atomic int error; /* the errno given; 0 if no call has failed */
    char call[32];
    _Atomic int64_t mapped_pages; /* what the program has mapped, less what it has unmapped */
};

/* This is the plan that this process follows. */
extern struct fault_plan *fault_plan;

/* Maps the plan in a file. Returns NULL on failure. */
struct fault_plan *fault_plan_map(const char *path);
