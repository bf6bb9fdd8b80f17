/* These run a private poold for one sample, with the pools that the parameters describe. Any
 * failure ends the program. */
#pragma once

#include <poolclient.h>
#include <sys/types.h>

#include "tests/bench/harness/params.h"

/* This is the name of the first pool. */
#define DAEMON_POOL "bench0"

/* Returns once the daemon answers, with its own pid even if it is supervised. */
pid_t daemon_start(const struct params *params);
void daemon_stop(void);
/* Sends SIGKILL, and returns once the daemon has ended. */
void daemon_kill(pid_t pid);
/* Kills a supervised daemon, and stops its supervisor until daemon_bring_back(). */
void daemon_take_down(void);
void daemon_bring_back(void);
/* Makes a request, and returns the first number under `key` in its result. */
long daemon_ask(poold_client *client, const char *method, const char *key);
/* Returns how many clients the daemon has, with those that it has yet to reclaim. */
long daemon_count_clients(poold_client *client);
/* Returns how many barriers the first pool has caused, or -1 if this daemon does not count. */
long daemon_count_barriers(void);
const char *daemon_socket(void);
/* Returns a socket that is connected to the daemon. */
int daemon_dial(void);
/* Connects a new client, and opens the first pool; with `open_all`, the others too. */
void daemon_open(poold_client **client, poold_pool **pool);
/* Ends the program, with the library's cause, unless `result` is 0. */
void daemon_check(int result, const char *what);
