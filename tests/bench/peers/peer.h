/* A peer is an allocator that is timed, and this is what it must supply. Each is a program of its
 * own, whose main() calls peer_main(), so that no peer's threads, libraries or absence affect
 * another.
 *
 * The program sets the peer up, forks the workers, and prints the nanoseconds that a slot cost
 * them. A failure ends it, with the cause on stderr. */
#pragma once

#include <poolclient.h>
#include <stdbool.h>

#include "tests/bench/harness/params.h"

#ifdef __cplusplus
extern "C" {
#endif

enum job_kind {
    JOB_CYCLE,   /* each iteration acquires `hold` slots, and releases them in that order */
    JOB_ACQUIRE, /* the first half of one iteration */
    JOB_RELEASE  /* the second half */
};

struct job {
    enum job_kind kind;
    poold_slot *slots; /* room for `hold`; peers other than poold use only `data` */
    size_t hold;
    size_t iterations;
    bool write;
};

enum handoff_kind {
    HANDOFF_STREAM, /* sends `count` slots */
    HANDOFF_PING,   /* the same, and waits for an answer to each */
    HANDOFF_END,    /* sends the last slot */
    HANDOFF_FOLLOW  /* receives, and answers where asked, until the last */
};

/* Describes one worker's part in a hand-off. */
struct handoff_job {
    enum handoff_kind kind;
    uint64_t first; /* the number of its first slot */
    size_t count;
    size_t batch; /* divides `count` */
};

/* A peer needs `run`, or else `link` and `hand_off`. */
struct peer {
    /* This runs in the parent, and returns a note to show beside the figure, or NULL. */
    const char *(*set_up)(const struct params *params);
    /* This runs in each worker process. */
    void (*attach)(const struct params *params);
    /* This runs in each thread that runs jobs. `worker` counts from 0. */
    void (*enter)(int worker);
    /* This is loop_run(), compiled around the peer's calls. */
    void (*run)(const struct job *job);
    /* This runs a cycle through the peer's batch calls. */
    void (*run_batch)(const struct job *job);
    /* This runs in each worker of a hand-off, and opens the queue to the other and the one back. */
    void (*link)(const struct params *params, int worker);
    /* This is handoff_run(), compiled around the peer's calls. */
    void (*hand_off)(const struct handoff_job *job);
    /* This runs HANDOFF_STREAM and HANDOFF_FOLLOW through the peer's batch calls. */
    void (*hand_off_batch)(const struct handoff_job *job);
    void (*detach)(void);
    /* This runs in the parent after the workers, and returns -1 if it cannot count. */
    long (*count_barriers)(void);
    void (*tear_down)(void);
};

int peer_main(const struct peer *peer, int argc, char **argv);

#ifdef __cplusplus
}
#endif
