/* Times a peer. A shape is a kind of loop, with a function that times a number of its iterations.
 * Every worker warms up with it, waits for the other, and then repeats it for the same time, so
 * that they overlap. */
#include "tests/bench/peers/peer.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/process.h"
#include "tests/bench/peers/contention.h"
#include "tests/bench/peers/eviction.h"
#include "tests/bench/peers/handoff.h"

struct worker {
    const struct peer *peer;
    const struct params *params;
    const struct shape *shape;
    struct job job;
    pthread_barrier_t turn; /* with the releasing thread */
};

struct shape {
    const char *name;
    void (*prepare)(struct worker *worker);
    int64_t (*time)(struct worker *worker, size_t iterations);
};

static int64_t time_job(void (*run)(const struct job *), struct job job, size_t iterations)
{
    job.iterations = iterations;
    int64_t start = clock_ns();
    run(&job);
    return clock_ns() - start;
}

static int64_t time_cycle(struct worker *worker, size_t iterations)
{
    return time_job(worker->peer->run, worker->job, iterations);
}

static void prepare_batch(struct worker *worker)
{
    if (!worker->peer->run_batch)
        errx(1, "this peer has no batch calls");
}

static int64_t time_batch(struct worker *worker, size_t iterations)
{
    return time_job(worker->peer->run_batch, worker->job, iterations);
}

/* This thread never returns. It ends with its process, while it waits for a turn. */
static void *release_for_ever(void *context)
{
    struct worker *worker = context;
    struct job job = worker->job;
    job.kind = JOB_RELEASE;
    process_pin(params_worker_cpu(worker->params, 1));
    if (worker->peer->enter)
        worker->peer->enter(1);
    for (;;) {
        pthread_barrier_wait(&worker->turn);
        worker->peer->run(&job);
        pthread_barrier_wait(&worker->turn);
    }
    return NULL;
}

static void prepare_unhinted(struct worker *worker)
{
    pthread_t thread;
    if (worker->params->processes != 1)
        errx(2, "shape=unhinted takes one process");
    worker->job.kind = JOB_ACQUIRE;
    if (pthread_barrier_init(&worker->turn, NULL, 2) != 0 ||
        pthread_create(&thread, NULL, release_for_ever, worker) != 0)
        errx(1, "cannot start the releasing thread");
}

/* Only the acquires are timed. This thread never releases, so nothing of its own helps them. */
static int64_t time_unhinted(struct worker *worker, size_t iterations)
{
    int64_t ns = 0;
    for (size_t iteration = 0; iteration < iterations; iteration++) {
        ns += time_job(worker->peer->run, worker->job, 1);
        pthread_barrier_wait(&worker->turn);
        pthread_barrier_wait(&worker->turn);
    }
    return ns;
}

static const struct shape shapes[] = {
    {"cycle", NULL, time_cycle},
    {"batch", prepare_batch, time_batch},
    {"unhinted", prepare_unhinted, time_unhinted},
};

static const struct shape *shape_find(const char *name)
{
    for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++) {
        if (strcmp(shapes[i].name, name) == 0)
            return &shapes[i];
    }
    errx(2, "unknown shape \"%s\"", name);
}

/* Returns how many iterations fill a slice, which is the time between two readings of the clock.
 * The first iteration, with its page faults, does not count. */
static size_t worker_warm_up(struct worker *worker, const struct shape *shape)
{
    size_t iterations = 1;
    shape->time(worker, iterations);
    int64_t end = clock_ns() + WARM_UP_MS * NS_PER_MS;
    for (;;) {
        if (shape->time(worker, iterations) < SLICE_NS)
            iterations *= 2;
        else if (clock_ns() >= end)
            return iterations;
    }
}

/* Keeps working while it waits, so that the first to arrive stays warm. */
static void worker_wait_for_others(struct worker *worker, const struct shape *shape,
                                   struct totals *totals)
{
    int64_t deadline = clock_ns() + BARRIER_LIMIT_MS * NS_PER_MS;
    atomic_fetch_add(&totals->ready, 1);
    while (atomic_load(&totals->ready) < worker->params->processes) {
        if (clock_ns() > deadline)
            errx(1, "the other worker did not start");
        shape->time(worker, 1);
    }
}

static void worker_measure(struct worker *worker, const struct shape *shape, struct totals *totals)
{
    size_t iterations = worker_warm_up(worker, shape);
    worker_wait_for_others(worker, shape, totals);

    int64_t end = clock_ns() + worker->params->ms * NS_PER_MS;
    int64_t ns = 0;
    size_t slots = 0;
    do {
        ns += shape->time(worker, iterations);
        slots += iterations * worker->job.hold;
    } while (clock_ns() < end);
    atomic_fetch_add(&totals->ns, ns);
    atomic_fetch_add(&totals->slots, (long long)slots);
}

static int64_t time_iterations(void *context, size_t iterations)
{
    struct worker *worker = context;
    return worker->shape->time(worker, iterations);
}

static void worker_measure_tail(struct worker *worker, struct totals *totals)
{
    if (worker->params->processes != 1)
        errx(2, "tail=1 takes one process with shape=%s", worker->shape->name);
    worker_warm_up(worker, worker->shape);
    totals->tail = tail_measure(time_iterations, worker, worker->params->ms);
}

static void worker_cycle(const struct peer *peer, const struct params *params,
                         struct totals *totals)
{
    const struct shape *shape = shape_find(params->shape);
    /* This is static, since a releasing thread outlives the call. */
    static struct worker worker;
    worker = (struct worker){.peer = peer, .params = params, .shape = shape};
    worker.job = (struct job){.kind = JOB_CYCLE, .hold = params->hold, .write = params->write};
    worker.job.slots = calloc(worker.job.hold, sizeof(poold_slot));
    if (!worker.job.slots)
        err(1, "cannot allocate %zu slots", worker.job.hold);
    if (shape->prepare)
        shape->prepare(&worker);
    if (params->tail)
        worker_measure_tail(&worker, totals);
    else
        worker_measure(&worker, shape, totals);
    free(worker.job.slots);
}

static _Noreturn void worker_main(const struct peer *peer, const struct params *params, int index,
                                  struct totals *totals)
{
    if (peer->attach)
        peer->attach(params);
    if (peer->enter)
        peer->enter(index);
    if (handoff_is_wanted(peer, params))
        handoff_work(peer, params, index, totals);
    else if (strcmp(params->shape, "crowd") == 0)
        contention_work(peer, params, index, totals);
    else if (strcmp(params->shape, "evicted") == 0)
        eviction_work(peer, params, totals);
    else
        worker_cycle(peer, params, totals);
    if (peer->detach)
        peer->detach();
    exit(0);
}

/* The first to end is joined first: if it failed, the other may be waiting for it for ever. */
static void workers_join(const pid_t *workers, long count)
{
    siginfo_t end;
    if (waitid(P_ALL, 0, &end, WEXITED | WNOWAIT) < 0)
        err(1, "cannot wait for the workers");
    long first = 0;
    while (first < count && workers[first] != end.si_pid)
        first++;
    if (first == count)
        errx(1, "the server or an idle client ended during the measurement");
    for (long i = 0; i < count; i++)
        process_join(workers[(first + i) % count], "a worker");
}

static void totals_print(const struct totals *totals, const char *note, long barriers)
{
    const struct tail *tail = &totals->tail;
    if (tail->maximum > 0)
        printf("%" PRId64 " tail %" PRId64 " %" PRId64 " %" PRId64, tail->median, tail->p999,
               tail->maximum, tail->timer);
    else
        printf("%.9g", (double)totals->ns / (double)totals->slots);
    printf(" %s", note ? note : "");
    if (totals->waits > 0)
        printf("%sslept in %.0f%% of waits", note ? "; " : "",
               100 * (double)totals->sleeps / (double)totals->waits);
    if (barriers >= 0)
        printf("%sbarriers in the last round: %ld", note || totals->waits > 0 ? "; " : "",
               barriers);
    putchar('\n');
}

int peer_main(const struct peer *peer, int argc, char **argv)
{
    struct params params;
    params_parse(argc, argv, &params);
    struct totals *totals = process_share(sizeof(*totals));
    const char *note = peer->set_up ? peer->set_up(&params) : NULL;

    pid_t workers[PARAMS_WORKERS] = {0};
    for (int i = 0; i < params.processes; i++) {
        workers[i] = process_fork(params_worker_cpu(&params, i));
        if (workers[i] == 0)
            worker_main(peer, &params, i, totals);
    }
    workers_join(workers, params.processes);

    long barriers = params.barriers && peer->count_barriers ? peer->count_barriers() : -1;
    if (peer->tear_down)
        peer->tear_down();
    if (strcmp(params.figure, "time") == 0)
        totals_print(totals, note, barriers);
    else if (barriers >= 0)
        printf("%ld\n", barriers);
    else
        errx(1, "the barriers were not counted");
    return 0;
}
