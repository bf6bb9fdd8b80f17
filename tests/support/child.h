/* These start child processes that run a function of the test.
 *
 * A child has default signal handlers, ends with _exit(), and is killed when its test or the test
 * program ends. Assertions work in it: a failed one aborts the child, which its parent then sees.
 * The two talk through a pair of pipes, and every wait has a deadline. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Describes the other process: the child to its parent, and the parent to its child. */
struct child {
    pid_t pid; /* 0 once it has been waited for */
    int in, out;
};

typedef void child_fn(struct child *parent, void *context);

/* The result lasts until the test ends. */
struct child *child_start(child_fn *body, void *context);
/* Waits, and returns the exit code, or 128 plus the signal that ended the child. */
int child_wait(struct child *child);
/* Waits, and requires exit code 0. */
void child_join(struct child *child);
/* Sends SIGKILL, waits, and requires that this is what ended it. */
void child_kill(struct child *child);
/* Returns once SIGSTOP has taken effect. */
void child_pause(struct child *child);
void child_resume(struct child *child);

void child_send(struct child *peer, const void *bytes, size_t size);
void child_receive(struct child *peer, void *bytes, size_t size);
/* These send and receive one number. */
void child_post(struct child *peer, uint64_t value);
uint64_t child_take(struct child *peer);
/* Called in the child, this sleeps until the child is killed. */
__attribute__((noreturn)) void child_linger(void);
