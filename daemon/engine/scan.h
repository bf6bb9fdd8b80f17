/* A scan is a job that visits the used slots of some pools, and after each pool's slots its
 * references. It counts them by state, and tallies those that its user selects. Reports, reclaims,
 * expiry and sweeps are all scans. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/model/tally.h"

struct scan {
    struct job job;

    /* The user sets these. All but `done` are optional. */
    void (*enter)(struct scan *scan, struct pool *pool);
    void (*enter_references)(struct scan *scan, struct pool *pool);
    void (*visit)(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word);
    /* Sees the records in use, and may act on them. Returns true to tally one as it was before. */
    bool (*select)(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word);
    void (*leave)(struct scan *scan, struct pool *pool);
    /* Runs after the last pool, with the tally sorted, in each step until it returns true. */
    bool (*finish)(struct scan *scan);
    void (*done)(struct scan *scan); /* may free or restart the scan */
    bool selects_all;                /* in place of `select` */
    bool updates_counters;           /* only for ordinary jobs, which do not overlap */
    bool whole;                      /* visits never-used slots too */
    bool backwards;

    /* The callbacks may change these: the slots that are left of this pool, and of this step. */
    uint32_t from;
    uint32_t to;
    int64_t budget;

    struct tally tally;            /* sorted before `done` */
    uint32_t age;                  /* in ticks, of the record that `select` is given */
    struct pool_counters counters; /* of the present pool, as are the next two */
    uint64_t generations;
    uint32_t now; /* in ticks */

    struct pool **pools;
    size_t pool_count;
    size_t position;
    bool entered;
    bool is_past_slots;
    bool is_sorted;
};

bool scan_has(const struct scan *scan, const struct pool *pool);
/* These return false if memory ran out. A pool is added once, however often it is asked for. */
bool scan_add(struct scan *scan, struct pool *pool);
bool scan_add_all(struct scan *scan);
/* The pools and the tally are freed once `done` has returned. */
void scan_start(struct scan *scan, enum job_queue queue);
/* A callback calls this to visit no more of the present pool. */
void scan_skip_pool(struct scan *scan);
/* Frees a scan that was never started. */
void scan_drop_pools(struct scan *scan);

/* Returns true if `age` ticks are surely that long. The first may have been almost over. */
bool age_surely_reaches(uint32_t age, uint64_t milliseconds);
bool slot_is_overdue(const struct pool *pool, uint64_t word, uint32_t age);
