/* What an allocator supplies to be timed. Each one is a program of its own, whose main() calls
 * peer_main(), so that no peer's threads, libraries or absence affect another.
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
    JOB_CYCLE, /* each lap acquires `hold` slots one by one, and releases them in that order */
    JOB_TAKE,  /* the first half of one lap */
    JOB_GIVE   /* the second half */
};

struct job {
    enum job_kind kind;
    poold_slot *slots; /* room for `hold`; peers other than poold use only `data` */
    size_t hold;
    size_t laps;
    bool write;
};

enum leg_kind {
    LEG_STREAM, /* sends `count` slots */
    LEG_PING,   /* the same, and waits for an answer to each */
    LEG_END,    /* sends the last slot */
    LEG_FOLLOW  /* receives, and answers where asked, until the last */
};

/* One worker's part in a hand-off. */
struct leg {
    enum leg_kind kind;
    uint64_t first; /* the number of its first slot */
    size_t count;
    size_t batch; /* divides `count` */
};

/* A peer needs `run`, or else `link` and `relay`. */
struct peer {
    /* In the parent. Returns a note to show beside the figure, or NULL. */
    const char *(*set_up)(const struct params *params);
    /* In each worker process. */
    void (*attach)(const struct params *params);
    /* In each thread that runs jobs; `worker` counts from 0. */
    void (*enter)(int worker);
    /* laps_run(), compiled around this peer's calls. */
    void (*run)(const struct job *job);
    /* A cycle through the peer's batch calls. */
    void (*run_batch)(const struct job *job);
    /* In each worker of a hand-off: opens its queue to the other, and the one back. */
    void (*link)(const struct params *params, int worker);
    /* relay_run(), compiled around this peer's calls. */
    void (*relay)(const struct leg *leg);
    /* LEG_STREAM and LEG_FOLLOW through the peer's batch calls. */
    void (*relay_batch)(const struct leg *leg);
    void (*detach)(void);
    void (*tear_down)(void);
};

int peer_main(const struct peer *peer, int argc, char **argv);

#ifdef __cplusplus
}
#endif
