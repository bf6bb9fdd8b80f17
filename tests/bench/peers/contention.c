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
    struct worker *next;    /* in its process, round and round */
    size_t until_interlude; /* in pairs */
    _Alignas(128) atomic_bool has_gift;
    poold_slot gift; /* which it is to release */
};

static void worker_run_half(const struct worker *worker, enum job_kind kind, poold_slot *slot)
{
    worker->peer->run(&(struct job){.kind = kind, .slots = slot, .hold = 1});
}

/* Returns the number of slots that it released. */
static size_t worker_exchange_gifts(struct worker *worker)
{
    if (!worker->next->has_gift) {
        worker_run_half(worker, JOB_ACQUIRE, &worker->next->gift);
        worker->next->has_gift = true;
    }
    if (!worker->has_gift)
        return 0;
    worker_run_half(worker, JOB_RELEASE, &worker->gift);
    worker->has_gift = false;
    return 1;
}

/* Two bursts at once could each wait for the other's slots. Returns the number of slots. */
static size_t worker_burst(const struct worker *worker, poold_slot *slots)
{
    static atomic_flag is_bursting = ATOMIC_FLAG_INIT;
    size_t burst = worker->params->burst;
    if (atomic_flag_test_and_set(&is_bursting))
        return 0;
    worker->peer->run(&(struct job){.slots = slots, .hold = burst, .iterations = 1});
    atomic_flag_clear(&is_bursting);
    return burst;
}

/* Runs the job, with the interludes that fall within it. Returns the number of slots. */
static size_t worker_run_slice(struct worker *worker, struct job job)
{
    size_t every = worker->params->every, slots = job.iterations * job.hold;
    for (size_t left = job.iterations; left > 0; left -= job.iterations) {
        size_t due = every ? worker->until_interlude / job.hold : left;
        job.iterations = due < left ? due : left;
        worker->peer->run(&job);
        if (!every || (worker->until_interlude -= job.iterations * job.hold) >= job.hold)
            continue;
        worker->until_interlude += every;
        slots +=
            worker->params->burst ? worker_burst(worker, job.slots) : worker_exchange_gifts(worker);
    }
    return slots;
}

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
    struct worker *worker = context;
    size_t hold = worker->params->hold;
    struct job job = {
        .kind = JOB_CYCLE, .hold = hold, .iterations = (SLICE_SLOTS + hold - 1) / hold};
    process_pin(params_worker_cpu(worker->params, worker->index));
    if (worker->peer->enter)
        worker->peer->enter(worker->index);
    job.slots = calloc(hold + worker->params->burst, sizeof(*job.slots));
    if (!job.slots)
        err(1, "cannot allocate %zu slots", hold);

    int64_t start = worker_wait_for_window(worker, &job);
    int64_t end = start + worker->totals->ns;
    size_t slots = 0;
    for (int64_t before = clock_ns(), after; before < end; before = after) {
        size_t done = worker_run_slice(worker, job);
        after = clock_ns();
        if (before >= start && after <= end)
            slots += done;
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
    for (int i = 0; i < count; i++)
        workers[i] = (struct worker){.peer = peer,
                                     .params = params,
                                     .totals = totals,
                                     .index = process * count + i,
                                     .next = &workers[(i + 1) % count]};
    for (int i = 0; i < count; i++) {
        if (pthread_create(&workers[i].thread, NULL, worker_run, &workers[i]) != 0)
            errx(1, "cannot start a thread");
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < count; i++) {
        if (workers[i].has_gift)
            worker_run_half(&workers[i], JOB_RELEASE, &workers[i].gift);
    }
}
