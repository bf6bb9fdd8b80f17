/* A sample program's command line is KEY=VALUE words, which say what it is to measure.
 *
 * A later word overrides an earlier one, so that a contender can vary its row. An unknown key ends
 * the program, since a misspelt row would otherwise measure something else. */
#pragma once

#include <stddef.h>

#define PARAMS_SETTINGS 16
#define PARAMS_WORKERS 8 /* processes, and threads in each */

struct params {
    const char *daemon; /* the path of poold */
    const char *folder; /* private to this run; the driver removes it */
    long first_cpu;     /* of the first worker */
    long second_cpu;    /* of the second worker; -1 if there is none */
    long same_cpu;      /* 1: the server shares the first CPU; 0: it has the second */
    long ms;            /* how long to measure */

    const char *shape;  /* which loop or probe */
    const char *figure; /* "time", or "barriers" */
    long barriers;      /* 1: count those of the first pool */
    long processes;
    long threads;  /* in each process, for shape=crowd */
    long tail;     /* 1: time each iteration or round trip by itself */
    long exported; /* 1: poold is called through its `_at` functions */
    long hold;     /* slots that a worker has at once */
    long write;    /* 1: store a word in each slot */
    long every;    /* if set: after this many pairs, a thread of a crowd gives another a slot */
    long burst;    /* if set: it holds this many once instead, and one thread at a time does */
    long size;
    long slots;
    long full; /* percent of the pool that a bystander holds */
    long pools;
    long open_all;   /* 1: a client opens every pool, and uses each once */
    long clients;    /* idle ones; see idle_clients.h */
    long held;       /* by each of those */
    long separate;   /* 1: each is a process */
    long supervise;  /* 1: the daemon runs under --supervise */
    long away;       /* 1: that daemon is down while the worker runs */
    long top;        /* 1: `poolctl top` watches it */
    long neighbours; /* 1: the daemon also has the pools of other_pools.h */

    long depth;   /* of a hand-off's queues */
    long rate;    /* if set: a stream has only this many messages a second */
    long sleep;   /* 1: a receiver sleeps at once; 0: it polls */
    long spin_us; /* if set: poold polls inside a blocking call, and not by repeating one */
    long header;  /* if set: the bytes of header that poold sends with each slot */
    long calls;   /* 1: poold makes requests, and the figure is for one with its reply */
    long many;    /* 1: DPDK's rings allow many senders and receivers */

    /* The words pool.KEY=VALUE give these further lines for poold's [pool] sections. */
    const char *settings[PARAMS_SETTINGS];
    size_t setting_count;
};

void params_parse(int argc, char **argv, struct params *out);
/* Workers take the two CPUs in turn. Ends the program if a second worker has none. */
int params_worker_cpu(const struct params *params, int worker);
int params_server_cpu(const struct params *params);
