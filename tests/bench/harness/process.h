/* These start pinned child processes that do not outlive their parent. Any failure ends the
 * program. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Pins the calling thread. */
void process_pin(int cpu);
/* This works like fork(). The child is pinned unless `cpu` is -1, and gets SIGTERM when its parent
 * ends. */
pid_t process_fork(int cpu);
/* Runs a program with `output` as its standard output. */
pid_t process_spawn(int cpu, const char *const argv[], int output);
/* Waits for a child, which must exit with 0. `what` names it in the error. */
void process_join(pid_t pid, const char *what);
/* Sends SIGTERM to a child, which must still be running, and waits for it. */
void process_stop(pid_t pid, const char *what);
/* Returns zeroed memory that later children share. */
void *process_share(size_t size);
