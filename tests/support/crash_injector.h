/* The crash injector kills a supervised daemon between any two of its instructions. It uses ptrace,
 * and works on x86-64 only.
 *
 * Only two things outlast the daemon: its writes to shared memory, which includes its store, and
 * its system calls. Each of those is a crash point. A thread of the test traces all of the daemon's
 * threads with the shared mappings write-protected, so that every such write faults, and kills the
 * daemon just before the chosen point. A crash point names the same place in every run, wherever
 * the program is loaded. */
#pragma once

#include "tests/support/daemon.h"

#define CRASH_PATH_POINTS 4096

enum crash_point_kind {
    POINT_END,           /* the daemon is idle again */
    POINT_SYSCALL,       /* `location` is the number of the system call */
    POINT_WRITE,         /* `location` is an offset in the daemon's binary */
    POINT_LIBRARY_WRITE, /* `location` is an offset in a page of a library */
};

struct crash_point {
    enum crash_point_kind kind;
    uintptr_t location;
    unsigned passes; /* how often the daemon has been there before */
    bool is_exchange;
};

/* Holds the point at which to kill one daemon, and the points that it passed on the way. */
struct crash_path {
    struct crash_point target;
    bool is_hit; /* false if it never came to the target, and was killed at the end */
    size_t count;
    struct crash_point points[CRASH_PATH_POINTS];
};

/* Starts tracing the running daemon, and fills in `first` for it. If `second` is not NULL, its
 * successor is traced too, from when it maps the store. Skips the test if the daemon cannot be
 * traced. */
struct crash_injector *crash_injector_start(struct daemon *daemon, struct crash_path *first,
                                            struct crash_path *second);
/* Kills each traced daemon that has become idle without reaching its target, and waits until an
 * untraced one answers. */
void crash_injector_finish(struct crash_injector *injector);

bool crash_points_are_equal(struct crash_point a, struct crash_point b);
char *crash_point_describe(struct crash_point point);
