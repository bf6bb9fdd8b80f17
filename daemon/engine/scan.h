/* A job that visits the used slots of some pools, and after each pool's slots its references. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/model/pool.h"

struct scan {
    struct job job;
    /* The user's; `enter`, `enter_references` and `leave` are optional. */
    void (*enter)(struct scan *scan, struct pool *pool);
    void (*enter_references)(struct scan *scan, struct pool *pool);
    void (*visit)(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word);
    void (*leave)(struct scan *scan, struct pool *pool);
    void (*done)(struct scan *scan); /* may free or restart the scan */
    bool whole;                      /* never-used slots too */
    bool backwards;

    /* The callbacks may change these: the slots that are left of this pool, and of this step. */
    uint32_t from;
    uint32_t to;
    int64_t budget;

    struct pool **pools;
    size_t pool_count;
    size_t position;
    bool entered;
    bool is_past_slots;
};

/* Both are false if memory ran out. A pool is added once, however often it is asked for. */
bool scan_add(struct scan *scan, struct pool *pool);
bool scan_add_all(struct scan *scan);
/* The pools are held until `done` has returned. */
void scan_start(struct scan *scan, enum job_queue queue);
/* From a callback: visits no more of this pool. */
void scan_skip_pool(struct scan *scan);
/* For a scan that was never started. */
void scan_drop_pools(struct scan *scan);
