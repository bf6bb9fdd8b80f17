#include "daemon/base/job.h"

#include <assert.h>
#include <uv.h>

static struct list queues[JOB_QUEUES];
static uv_idle_t runner;
static bool stepping;

static void step_first(struct list *queue)
{
    struct job *job = list_first(struct job, queue, link);
    if (!job)
        return;
    assert(!stepping);
    stepping = true;
    if (job->step(job)) {
        list_remove(&job->link);
        job->done(job);
    }
    stepping = false;
}

static void run(uv_idle_t *idle)
{
    step_first(&queues[JOBS_URGENT]);
    step_first(&queues[JOBS_ORDINARY]);
    if (list_is_empty(&queues[JOBS_URGENT]) && list_is_empty(&queues[JOBS_ORDINARY]))
        uv_idle_stop(idle);
}

void jobs_start(void)
{
    for (int i = 0; i < JOB_QUEUES; i++)
        list_init(&queues[i]);
    uv_idle_init(uv_default_loop(), &runner);
}

void job_submit(struct job *job, enum job_queue queue)
{
    bool first = list_is_empty(&queues[queue]);
    list_append(&queues[queue], &job->link);
    if (first && !stepping)
        step_first(&queues[queue]);
    if (!list_is_empty(&queues[queue]))
        uv_idle_start(&runner, run);
}
