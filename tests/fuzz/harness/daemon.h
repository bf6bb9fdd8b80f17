/* These run the real daemon, from its main() on, inside the fuzzer's process and on its thread.
 *
 * It can be killed and started again without a fork or an exec: a kill frees its heap, mappings and
 * descriptors, and resets its variables to their initial values. Its fd store, its worker threads
 * and its clock are mocks. The clock moves only on request, so an input always does the same. With
 * FUZZ_LOG in the environment, the daemon's log is shown. */
#pragma once

#include <stdbool.h>

#include "tests/fuzz/harness/harness.h"

/* Starts a daemon with no stored state. The config must be the same each time. */
void daemon_begin(const char *config);
/* Kills the daemon, and drops its stored state. */
void daemon_end(void);
void daemon_kill(void);
/* Starts a daemon on the stored state. */
void daemon_start(void);
/* Runs the daemon's loop until it has nothing to do at the present time. */
void daemon_run_until_idle(void);
void daemon_advance_clock(int64_t milliseconds);
const char *daemon_socket(void);

/* Renumbers a descriptor so that killing the daemon does not close it, and returns the new
 * number. */
int protect_fd(int fd);
/* Maps the stored memfd of that name, until daemon_end(). */
void *daemon_map_stored(const char *name);

/* ---- For daemon_*.c only ---- */

#define DAEMON_FDS 512 /* those from 3 up to here are the daemon's */

void daemon_memory_save(void);
void daemon_memory_reset(void);
void daemon_store_pass(void);
void daemon_store_drop(void);
