/* Measurements of poold that are not a loop and have no peer. Each gets a daemon of its own, and
 * returns one figure or ends the program. */
#pragma once

#include <sys/types.h>

#include "tests/bench/rig/params.h"

typedef double probe_fn(const struct params *params, pid_t daemon_pid);

/* Nanoseconds for a new process to connect and open a pool. */
probe_fn probe_connect;
/* Nanoseconds from killing the holder of a whole pool until another client has every slot: the
 * median of several kills, and the slowest. */
probe_fn probe_reclaim;
probe_fn probe_reclaim_worst;
/* The daemon's resident bytes, less its pools and ledgers. */
probe_fn probe_memory;
/* The percentage of a CPU that the daemon uses while its clients do nothing. */
probe_fn probe_idle;
