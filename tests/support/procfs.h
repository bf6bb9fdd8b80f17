/* These read what /proc says about a process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct mapping {
    unsigned char *start;
    size_t size;
    bool writable;
};

size_t procfs_count_fds(pid_t pid);
/* Counts the mappings whose line in `maps` contains `name`, or all of them for "". */
size_t procfs_count_mappings(pid_t pid, const char *name);
/* Returns this process's first such mapping. `start` is NULL if there is none. */
struct mapping procfs_find_mapping(const char *name);
/* Returns a number from `status`, such as "RssAnon" (in KiB) or "Threads". */
long procfs_status(pid_t pid, const char *key);
/* Returns the process's state: 'R', 'S', 'T', 'Z' and so on. */
char procfs_state(pid_t pid);
