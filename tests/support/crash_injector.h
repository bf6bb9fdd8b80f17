/* Kills a supervised daemon between any two of its instructions, with ptrace. For x86-64 only.
 *
 * All that outlasts the daemon is what it has written to shared memory, its store included, and its
 * system calls. A thread of the test follows all of its threads with those mappings
 * write-protected, so that each fault and each call is a site, and kills it just before a chosen
 * one. Unlike the points of tracer.h, sites are the same in every run of a program, wherever it is
 * loaded. */
#pragma once

#include "tests/support/daemon.h"

#define AMBUSH_SITES 4096

enum site_kind {
    SITE_END,           /* it has nothing more to do */
    SITE_CALL,          /* `place` is the number of the system call */
    SITE_WRITE,         /* an offset in the daemon's binary */
    SITE_LIBRARY_WRITE, /* an offset in a page */
};

struct ambush_site {
    enum site_kind kind;
    uintptr_t place;
    unsigned passes; /* how often it has been there before */
    bool is_exchange;
};

/* The way of one daemon to its death. */
struct trail {
    struct ambush_site target;
    bool is_hit; /* otherwise it took another path, and was killed at the end */
    size_t count;
    struct ambush_site sites[AMBUSH_SITES];
};

/* Fills in `first` for the present daemon. If `second` is not NULL, its successor is followed too,
 * from when it maps the store. Skips the test if the daemon cannot be traced. */
struct ambush *ambush_lay(struct daemon *daemon, struct trail *first, struct trail *second);
/* Kills whichever of the two has not met its target, once it is idle, and waits for the next. */
void ambush_finish(struct ambush *ambush);

bool ambush_sites_are_equal(struct ambush_site a, struct ambush_site b);
char *ambush_describe(struct ambush_site site);
