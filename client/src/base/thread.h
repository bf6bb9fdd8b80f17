/* The library's state for each thread: its last error, and its lane. A lane is a stack of hints
 * (proto/ledger/hints.h) that the thread has in every pool, at the offset poold_lane_v1. A thread
 * that has a lane to itself also has a pool_thread there, at the offset poold_thread_v2. */
#pragma once

#include <poolclient.h>
#include <poolclient_inline.h>
#include <stdbool.h>
#include <stdint.h>

/* Lane 0 stays empty, for threads that have none yet. Once all are taken, threads share them. */
#define LANES 64

/* These are the values of a cache's `state`. */
enum {
    CACHE_UNEARNED,
    CACHE_EARNED, /* it opens at the next release */
    CACHE_OPEN,   /* as far as the thread knows */
};

/* Counts what a thread does in a row, to earn a faster path that is costly to lose. */
struct streak {
    uint32_t length;
    uint32_t since; /* a tick */
    uint32_t threshold;
};

/* See slots/cached_batch.h. */
struct cached_batch {
    uint32_t idle, held; /* one of them is its size, or both are 0 */
    uint64_t added;      /* to each of its handles, since they joined */
    poold_handle last_first;
    size_t last_count; /* these two are of the last batch that was acquired from the cells */
    struct streak streak;
    _Alignas(16) char slots[POOLD_CELLS_][16]; /* the start of each poold_slot */
};

/* The private part of a thread's cache and of its ends of circuits, in one pool. It passes to the
 * lane's next thread. */
struct pool_thread {
    _Alignas(64) struct poold_thread_ inlined;

    /* See slots/circuit_end.h. */
    uint32_t received; /* by its receiver, as far as the sender knows */
    uint32_t send_limit;
    bool may_grow;

    /* See slots/thread_cache.h. */
    uint8_t cache_number; /* 1 + that of its shared part, or 0 */
    struct cache *cache;
    struct streak streak; /* of acquires of slots that it had released */
    struct cached_batch batch;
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
