/* The library's state for each thread: its last error, and its lane. A lane is a stack of hints
 * (proto/ledger/hints.h) that the thread has in every pool, at the offset poold_lane_v1. A thread
 * that has a lane to itself also has a cache in every pool, at the offset poold_cache_v2. */
#pragma once

#include <poolclient.h>
#include <poolclient_inline.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/ledger/circuit.h"

/* Lane 0 stays empty, for threads that have none yet. Once all are taken, threads share them. */
#define LANES 64

/* These are the values of a cache's `state`. */
enum {
    CACHE_UNEARNED,
    CACHE_EARNED, /* it opens at the next release */
    CACHE_OPEN,   /* as far as the thread knows */
};

/* The private part of one end of a circuit; see slots/circuit_end.h. */
struct circuit_end {
    uint64_t name; /* 0 if the end is not in use */
    struct circuit *shared;
    struct circuit_counts counts; /* its own, and the other end's as it last read them */
    uint32_t send_limit;
    uint8_t number; /* 1 + the circuit's */
    bool may_grow;
};

/* The private part of a cache; see slots/thread_cache.h. It passes to the lane's next thread. */
struct thread_cache {
    _Alignas(64) struct poold_cache_ inlined;
    uint32_t streak; /* acquires of its own released slots, since the tick `streak_since` */
    uint32_t streak_since;
    uint32_t threshold;
    uint8_t number; /* 1 + that of its shared part, or 0 */
    struct circuit_end sending, receiving;
};

struct thread {
    uint32_t serial;
    const char *last_error;
    char *error_buffer;
    struct places *places; /* see stack.c */
};

/* With this model a read is one load. Only glibc keeps room for it in what dlopen() loads, and
 * only a little. */
#ifdef __GLIBC__
#define THREAD_MODEL __attribute__((tls_model("initial-exec")))
#else
#define THREAD_MODEL
#endif

extern _Thread_local struct thread this_thread THREAD_MODEL __attribute__((visibility("hidden")));

/* Gives the thread a lane, if it has none. */
void thread_claim_lane(void);
/* True if no other thread has a lane. A thread takes one before it looks for a pool. */
bool thread_is_alone(void);

/* Has the lane and the buffers freed when the thread ends. */
void thread_watch_exit(void);
