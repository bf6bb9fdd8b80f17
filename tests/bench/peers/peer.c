/* Times a peer. A shape turns a number of laps into the time that they took. Every worker warms up
 * with it, waits for the other, and then repeats it for the same span, so that they overlap. */
#include "tests/bench/peers/peer.h"

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/rig/clock.h"
#include "tests/bench/rig/process.h"

#define WORKERS 2
#define WARM_UP_MS 10
#define STRETCH_NS 200000 /* between two readings of the clock, at least */
#define MEET_LIMIT_MS 10000

/* Shared by the parent and the workers. */
struct tally {
    atomic_long ready;
    atomic_llong ns;
    atomic_llong slots;
};

struct worker {
    const struct peer *peer;
    const struct params *params;
    struct job job;
    pthread_barrier_t turn; /* with the releasing thread */
};

struct shape {
    const char *name;
    void (*prepare)(struct worker *worker);
    int64_t (*time)(struct worker *worker, size_t laps);
};

static int64_t time_job(void (*run)(const struct job *), struct job job, size_t laps)
{
    job.laps = laps;
    int64_t start = clock_ns();
    run(&job);
    return clock_ns() - start;
}

static int64_t time_cycle(struct worker *worker, size_t laps)
{
    return time_job(worker->peer->run, worker->job, laps);
}

static void prepare_batch(struct worker *worker)
{
    if (!worker->peer->run_batch)
        errx(1, "this peer has no batch calls");
}

static int64_t time_batch(struct worker *worker, size_t laps)
{
    return time_job(worker->peer->run_batch, worker->job, laps);
}

/* Ends with its process, while it waits for a turn. */
static void *release_for_ever(void *context)
{
    struct worker *worker = context;
    struct job job = worker->job;
    job.kind = JOB_GIVE;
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
    worker->job.kind = JOB_TAKE;
    if (pthread_barrier_init(&worker->turn, NULL, 2) != 0 ||
        pthread_create(&thread, NULL, release_for_ever, worker) != 0)
        errx(1, "cannot start the releasing thread");
}

/* Only the acquires are timed. This thread never releases, so nothing of its own helps them. */
static int64_t time_unhinted(struct worker *worker, size_t laps)
{
    int64_t ns = 0;
    for (size_t lap = 0; lap < laps; lap++) {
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

/* Returns the number of laps in a stretch. The first lap, with its page faults, does not count. */
static size_t worker_warm_up(struct worker *worker, const struct shape *shape)
{
    size_t laps = 1;
    shape->time(worker, laps);
    int64_t end = clock_ns() + WARM_UP_MS * NS_PER_MS;
    for (;;) {
        if (shape->time(worker, laps) < STRETCH_NS)
            laps *= 2;
        else if (clock_ns() >= end)
            return laps;
    }
}

/* Keeps working while it waits, so that the first to arrive stays warm. */
static void worker_meet(struct worker *worker, const struct shape *shape, struct tally *tally)
{
    int64_t deadline = clock_ns() + MEET_LIMIT_MS * NS_PER_MS;
    atomic_fetch_add(&tally->ready, 1);
    while (atomic_load(&tally->ready) < worker->params->processes) {
        if (clock_ns() > deadline)
            errx(1, "the other worker did not start");
        shape->time(worker, 1);
    }
}

static void worker_measure(struct worker *worker, const struct shape *shape, struct tally *tally)
{
    size_t laps = worker_warm_up(worker, shape);
    worker_meet(worker, shape, tally);

    int64_t end = clock_ns() + worker->params->ms * NS_PER_MS;
    int64_t ns = 0;
    size_t slots = 0;
    do {
        ns += shape->time(worker, laps);
        slots += laps * worker->job.hold;
    } while (clock_ns() < end);
    atomic_fetch_add(&tally->ns, ns);
    atomic_fetch_add(&tally->slots, (long long)slots);
}

static _Noreturn void worker_main(const struct peer *peer, const struct params *params, int index,
                                  struct tally *tally)
{
    const struct shape *shape = shape_find(params->shape);
    struct worker worker = {.peer = peer, .params = params};
    worker.job = (struct job){.kind = JOB_CYCLE, .hold = params->hold, .write = params->write};
    worker.job.slots = calloc(worker.job.hold, sizeof(poold_slot));
    if (!worker.job.slots)
        err(1, "cannot allocate %zu slots", worker.job.hold);

    if (peer->attach)
        peer->attach(params);
    if (peer->enter)
        peer->enter(index);
    if (shape->prepare)
        shape->prepare(&worker);
    worker_measure(&worker, shape, tally);
    if (peer->detach)
        peer->detach();
    free(worker.job.slots);
    exit(0);
}

int peer_main(const struct peer *peer, int argc, char **argv)
{
    struct params params;
    params_parse(argc, argv, &params);
    struct tally *tally = process_share(sizeof(*tally));
    const char *note = peer->set_up ? peer->set_up(&params) : NULL;

    pid_t workers[WORKERS] = {0};
    for (int i = 0; i < params.processes; i++) {
        workers[i] = process_fork(params_worker_cpu(&params, i));
        if (workers[i] == 0)
            worker_main(peer, &params, i, tally);
    }
    for (int i = 0; i < params.processes; i++)
        process_join(workers[i], "a worker");

    if (peer->tear_down)
        peer->tear_down();
    printf("%.9g %s\n", (double)tally->ns / (double)tally->slots, note ? note : "");
    return 0;
}
