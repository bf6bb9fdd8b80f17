#include "tests/bench/peers/eviction.h"

#include <err.h>
#include <pthread.h>

#include "proto/wire/limits.h"
#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/process.h"

/* They are few, since each eviction doubles what it takes to earn a cache again. */
#define TRIALS 5
#define EARNING_PAIRS 1000000
#define PAIRS_AFTER 100

struct evictor {
    const struct peer *peer;
    int cpu;
    poold_slot slot;
    atomic_bool has_slot;
};

static void *evictor_run(void *context)
{
    struct evictor *evictor = context;
    process_pin(evictor->cpu);
    for (int trial = 0; trial < TRIALS; trial++) {
        while (!evictor->has_slot)
            continue;
        evictor->peer->run(&(struct job){.kind = JOB_RELEASE, .slots = &evictor->slot, .hold = 1});
        evictor->has_slot = false;
    }
    return NULL;
}

/* Returns the slowest acquire + release, from the hand-over until after the other's release. */
static int64_t run_trial(struct evictor *evictor, poold_slot *slots, size_t hold)
{
    void (*run)(const struct job *) = evictor->peer->run;
    const struct job pair = {.slots = slots, .hold = 1, .iterations = 1};
    run(&(struct job){.slots = slots, .hold = hold, .iterations = EARNING_PAIRS / hold});
    run(&(struct job){.kind = JOB_ACQUIRE, .slots = &evictor->slot, .hold = 1});
    int64_t slowest = 0, before = clock_ns();
    evictor->has_slot = true;
    for (int left = PAIRS_AFTER; left > 0; left -= !evictor->has_slot) {
        run(&pair);
        int64_t after = clock_ns();
        slowest = after - before > slowest ? after - before : slowest;
        before = after;
    }
    return slowest;
}

void eviction_work(const struct peer *peer, const struct params *params, struct totals *totals)
{
    static poold_slot slots[LIMIT_RELEASE_BATCH];
    struct evictor evictor = {.peer = peer, .cpu = params_worker_cpu(params, 1)};
    double slowest[TRIALS];
    pthread_t thread;
    if (pthread_create(&thread, NULL, evictor_run, &evictor) != 0)
        errx(1, "cannot start the evicting thread");
    for (int trial = 0; trial < TRIALS; trial++)
        slowest[trial] = (double)run_trial(&evictor, slots, params->hold);
    pthread_join(thread, NULL);
    totals->ns = (long long)median_of(slowest, TRIALS);
    totals->slots = 1;
}
