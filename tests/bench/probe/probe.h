/* A probe is a measurement of poold that is not a loop and has no peer. Each gets a daemon of its
 * own, and returns one figure or ends the program. */
#pragma once

#include <sys/types.h>

#include "tests/bench/harness/params.h"

typedef double probe_fn(const struct params *params, pid_t daemon_pid);

/* Returns the nanoseconds for a new process to connect and open a pool. */
probe_fn probe_connect;
/* These return the nanoseconds from killing the holder of a whole pool until another client has
 * every slot: the median of several kills, and the slowest. */
probe_fn probe_reclaim;
probe_fn probe_reclaim_worst;
/* These do the same from killing a server that holds a request until its caller is told. */
probe_fn probe_no_server;
probe_fn probe_no_server_worst;
/* These return the mean nanoseconds for a request. */
probe_fn probe_ping;
probe_fn probe_stats;
/* These return the nanoseconds of the slowest ping: while a client that sent thousands of
 * `settings` reads nothing and then leaves, and while as many clients as the pool has slots are
 * killed. */
probe_fn probe_ping_flood;
probe_fn probe_ping_kills;
/* Returns the nanoseconds from killing a supervised daemon until an acquire that needs it has a
 * slot. */
probe_fn probe_restart;
/* Returns the daemon's resident bytes, without its pools and ledgers. */
probe_fn probe_memory;
/* Returns the percentage of a CPU that the daemon uses while its clients do nothing. */
probe_fn probe_idle;
