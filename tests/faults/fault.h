/* Makes the Nth allocation or system call of a program fail.
 *
 * faults.mk links fault.c into a copy of the daemon and into the suite, in place of each function
 * that it has a stand-in for. A daemon shares its plan with the suite, through the file that
 * $POOLD_FAULT_PLAN names. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct fault_plan {
    _Atomic long countdown; /* the call that brings it to 0 fails */
    _Atomic bool is_armed;
    bool is_persistent;  /* only allocations count, and from that one on, all fail */
    bool ends_at_ready;  /* the daemon disarms it before it serves */
    bool for_supervisor; /* its calls count, and not the daemon's */

    _Atomic int error; /* the errno given; 0 if no call has failed */
    char call[32];
    _Atomic int64_t mapped_pages; /* what the program has mapped, less what it has unmapped */
};

/* This process's. */
extern struct fault_plan *fault_plan;

/* NULL on failure. */
struct fault_plan *fault_plan_map(const char *path);
