#include "tests/bench/peers/contention.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/process.h"

/* The clock is read after this many slots. They are few, since a slice that crosses the window's
 * edge is not counted. */
#define SLICE_SLOTS 2048

struct worker {
    const struct peer *peer;
    const struct params *params;
    struct totals *totals;
    int index;
    pthread_t thread;
};

/* The last to arrive opens the window, after time for everyone to warm up. Returns its start. */
static int64_t worker_wait_for_window(const struct worker *worker, const struct job *job)
{
    struct totals *totals = worker->totals;
    long everyone = worker->params->processes * worker->params->threads;
    int64_t deadline = clock_ns() + BARRIER_LIMIT_MS * NS_PER_MS;
    worker->peer->run(job);
    if (atomic_fetch_add(&totals->ready, 1) + 1 == everyone) {
        totals->ns = worker->params->ms * NS_PER_MS;
        totals->start = clock_ns() + everyone * WARM_UP_MS * NS_PER_MS;
    }
    while (totals->start == 0) {
        if (clock_ns() > deadline)
            errx(1, "the other workers did not start");
        worker->peer->run(job);
    }
    return totals->start;
}

static void *worker_run(void *context)
{
    const struct worker *worker = context;
    size_t hold = worker->params->hold;
    struct job job = {
        .kind = JOB_CYCLE, .hold = hold, .iterations = (SLICE_SLOTS + hold - 1) / hold};
    process_pin(params_worker_cpu(worker->params, worker->index));
    if (worker->peer->enter)
        worker->peer->enter(worker->index);
    job.slots = calloc(hold, sizeof(*job.slots));
    if (!job.slots)
        err(1, "cannot allocate %zu slots", hold);

    int64_t start = worker_wait_for_window(worker, &job);
    int64_t end = start + worker->totals->ns;
    size_t slots = 0;
    for (int64_t before = clock_ns(), after; before < end; before = after) {
        worker->peer->run(&job);
        after = clock_ns();
        if (before >= start && after <= end)
            slots += job.iterations * hold;
    }
    if (slots == 0)
        errx(1, "worker %d did nothing in the window", worker->index);
    atomic_fetch_add(&worker->totals->slots, (long long)slots);
    free(job.slots);
    return NULL;
}

void contention_work(const struct peer *peer, const struct params *params, int process,
                     struct totals *totals)
{
    struct worker workers[PARAMS_WORKERS];
    int count = (int)params->threads;
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){
            .peer = peer, .params = params, .totals = totals, .index = process * count + i};
        if (pthread_create(&workers[i].thread, NULL, worker_run, &workers[i]) != 0)
            errx(1, "cannot start a thread");
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}
