/* Kills a supervised daemon between any two of its instructions, with ptrace. For x86-64 only.
 *
 * All that outlasts the daemon is what it has written to shared memory, its store included, and its
 * system calls. A thread of the test follows all of its threads with those mappings
 * write-protected, so that each fault and each call is a site, and kills it just before a chosen
 * one. Unlike the points of tracer.h, sites are the same in every run of a program, wherever it is
 * loaded. */
#pragma once

#include "tests/support/daemon.h"

#define CRASH_PATH_POINTS 4096

enum crash_point_kind {
    POINT_END,           /* it has nothing more to do */
    POINT_SYSCALL,       /* `place` is the number of the system call */
    POINT_WRITE,         /* an offset in the daemon's binary */
    POINT_LIBRARY_WRITE, /* an offset in a page */
};

struct crash_point {
    enum crash_point_kind kind;
    uintptr_t location;
    unsigned passes; /* how often it has been there before */
    bool is_exchange;
};

/* The way of one daemon to its death. */
struct crash_path {
    struct crash_point target;
    bool is_hit; /* otherwise it took another path, and was killed at the end */
    size_t count;
    struct crash_point points[CRASH_PATH_POINTS];
};

/* Fills in `first` for the present daemon. If `second` is not NULL, its successor is followed too,
 * from when it maps the store. Skips the test if the daemon cannot be traced. */
struct crash_injector *crash_injector_start(struct daemon *daemon, struct crash_path *first,
                                            struct crash_path *second);
/* Kills whichever of the two has not met its target, once it is idle, and waits for the next. */
void crash_injector_finish(struct crash_injector *injector);

bool crash_points_are_equal(struct crash_point a, struct crash_point b);
char *crash_point_describe(struct crash_point point);
