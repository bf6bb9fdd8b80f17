/* Clients that open the first pool, take some slots, and then do nothing. They are in processes of
 * their own, which end with the caller, so that its forks and exits do not pay for them. */
#pragma once

#include <sys/types.h>

#include "tests/bench/harness/params.h"

/* Returns once each of `clients` holds `held` slots. Any failure ends the program. */
void idle_clients_start(const struct params *params);
/* The same for one process of such clients, which is returned. */
pid_t idle_clients_fork(int cpu, long clients, size_t held);
