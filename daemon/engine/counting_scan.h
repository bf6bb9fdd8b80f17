/* A scan that counts slots by state, and tallies those that its user selects. Reports, reclaims and
 * sweeps are all of this kind. */
#pragma once

#include "daemon/engine/scan.h"
#include "daemon/model/tally.h"

struct counting_scan {
    struct scan scan; /* add the pools here */
    /* The user's; all but `done` are optional. */
    void (*enter)(struct counting_scan *counting, struct pool *pool);
    /* Sees every used slot, and then every used reference. */
    void (*look)(struct counting_scan *counting, struct pool *pool, uint32_t index, uint64_t word);
    /* Sees those in use, and may act on them. True tallies the slot as it was before. */
    bool (*select)(struct counting_scan *counting, struct pool *pool, uint32_t index, uint64_t word,
                   uint32_t age);
    void (*leave)(struct counting_scan *counting, struct pool *pool);
    void (*done)(
        struct counting_scan *counting); /* the tally is sorted; ends with counting_scan_free() */
    bool updates_counters;               /* ordinary jobs only, which do not overlap */

    struct tally tally;
    uint32_t states[SLOT_STATE_COUNT + 1]; /* of the present pool */
    uint32_t references;
    uint32_t oldest_hold;
    uint64_t generations;
    uint32_t now; /* in ticks */
    bool started;
};

void counting_scan_start(struct counting_scan *counting, enum job_queue queue);
/* Frees what it holds, but not the census itself. */
void counting_scan_free(struct counting_scan *counting);
/* A `select` for every slot in use. */
bool counting_scan_select_all(struct counting_scan *counting, struct pool *pool, uint32_t index,
                              uint64_t word, uint32_t age);

/* Returns true if `age` ticks are surely that long. The first may have been almost over. */
bool age_surely_reaches(uint32_t age, uint64_t milliseconds);
bool slot_is_overdue(const struct pool *pool, uint64_t word, uint32_t age);
