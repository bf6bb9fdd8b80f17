/* Lists this process's children, zombies included. A child's pid is not reused until it is reaped,
 * so these are safe to signal, as other descendants are not. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct pids {
    pid_t *items; /* The owner frees this. */
    size_t count;
};

/* Replaces the contents of `children`. Finds none if /proc is not mounted. */
void children_list(struct pids *children);

void pids_add(struct pids *pids, pid_t pid);
void pids_remove(struct pids *pids, pid_t pid);
bool pids_have(const struct pids *pids, pid_t pid);
