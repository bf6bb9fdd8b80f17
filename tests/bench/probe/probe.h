/* Measurements of poold that are not a loop and have no peer. Each gets a daemon of its own, and
 * returns one figure or ends the program. */
#pragma once

#include <sys/types.h>

#include "tests/bench/harness/params.h"

typedef double probe_fn(const struct params *params, pid_t daemon_pid);

/* Nanoseconds for a new process to connect and open a pool. */
probe_fn probe_connect;
/* Nanoseconds from killing the holder of a whole pool until another client has every slot: the
 * median of several kills, and the slowest. */
probe_fn probe_reclaim;
probe_fn probe_reclaim_worst;
/* Mean nanoseconds for a request. */
probe_fn probe_ping;
probe_fn probe_stats;
/* Nanoseconds from killing a supervised daemon until an acquire that needs it has a slot. */
probe_fn probe_restart;
/* The daemon's resident bytes, less its pools and ledgers. */
probe_fn probe_memory;
/* The percentage of a CPU that the daemon uses while its clients do nothing. */
probe_fn probe_idle;
