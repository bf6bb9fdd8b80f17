/* Runs long work on the loop, in bounded steps between which other clients are served.
 *
 * There are two queues, each first in, first out, so that taking slots back never waits for a
 * report. A job that finds its queue empty takes its first step at once, and so may be over before
 * job_submit() returns. */
#pragma once

#include "proto/base/list.h"

/* A step covers about this many ledger records, or cache lines of payload. */
#define JOB_STEP 32768

enum job_queue {
    JOBS_URGENT,
    JOBS_ORDINARY,
    JOB_QUEUES
};

struct job {
    struct list link;
    bool (*step)(struct job *job); /* true when the work is done */
    void (*done)(struct job *job); /* may free the job */
};

void jobs_start(void);
void job_submit(struct job *job, enum job_queue queue);
