/* These start clients that open the first pool, take some slots, and then do nothing. The clients
 * are in processes of their own, so that they do not slow the caller's forks and exits. They end
 * with the caller. */
#pragma once

#include <sys/types.h>

#include "tests/bench/harness/params.h"

/* Returns once each of `clients` holds `held` slots. Any failure ends the program. */
void idle_clients_start(const struct params *params);
/* Starts one process of such clients, and returns its pid. */
pid_t idle_clients_fork(int cpu, long clients, size_t held);
