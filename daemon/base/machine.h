/* Reads what the kernel reports about memory and about other processes. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "proto/wire/errors.h"

#define MACHINE_TEXT_SIZE 128

/* Fails if committing `bytes` more would end in an OOM kill rather than in an error. The message
 * says that `what` needs them. `held` is the shared memory that the daemon has already. Any thread
 * may call this. */
int machine_check_memory(uint64_t bytes, uint64_t held, const char *what, struct failure *failure);
/* Returns the machine's memory, or the lowest limit of this process's cgroups if that is less. */
uint64_t machine_memory_limit(void);
/* Returns a figure from /proc/meminfo, in the unit that it has there, or 0 if it is missing. */
uint64_t machine_meminfo(const char *key);
uint64_t machine_random(void);

/* These two return `out`, which is empty if the answer is not known. */
const char *machine_process_name(pid_t pid, char out[MACHINE_TEXT_SIZE]);
/* Gives the process's systemd unit, or else the end of its cgroup's path. */
const char *machine_process_unit(pid_t pid, char out[MACHINE_TEXT_SIZE]);
