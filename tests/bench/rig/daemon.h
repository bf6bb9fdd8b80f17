/* A private poold for one sample, with the pools that the parameters describe. Any failure ends
 * the program. */
#pragma once

#include <poolclient.h>
#include <sys/types.h>

#include "tests/bench/rig/params.h"

/* The first pool. */
#define DAEMON_POOL "bench0"

/* Returns once the daemon answers. */
pid_t daemon_start(const struct params *params);
void daemon_stop(void);
/* Connects a new client, and opens the first pool. */
void daemon_open(poold_client **client, poold_pool **pool);
/* Ends the program, with the library's cause, unless `result` is 0. */
void daemon_check(int result, const char *what);
