#include "tests/bench/peers/contention.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/bench/harness/clock.h"
#include "tests/bench/harness/process.h"

/* Between two readings of the clock. Few, since a stretch across the window's edge is lost. */
#define STRETCH_SLOTS 2048

struct member {
    const struct peer *peer;
    const struct params *params;
    struct tally *tally;
    int index;
    pthread_t thread;
};

/* The last to arrive opens the window, after time for everyone to warm up. Returns its start. */
static int64_t member_meet(const struct member *member, const struct job *job)
{
    struct tally *tally = member->tally;
    long everyone = member->params->processes * member->params->threads;
    int64_t deadline = clock_ns() + MEET_LIMIT_MS * NS_PER_MS;
    member->peer->run(job);
    if (atomic_fetch_add(&tally->ready, 1) + 1 == everyone) {
        tally->ns = member->params->ms * NS_PER_MS;
        tally->start = clock_ns() + everyone * WARM_UP_MS * NS_PER_MS;
    }
    while (tally->start == 0) {
        if (clock_ns() > deadline)
            errx(1, "the other workers did not start");
        member->peer->run(job);
    }
    return tally->start;
}

static void *member_work(void *context)
{
    const struct member *member = context;
    size_t hold = member->params->hold;
    struct job job = {.kind = JOB_CYCLE, .hold = hold, .laps = (STRETCH_SLOTS + hold - 1) / hold};
    process_pin(params_worker_cpu(member->params, member->index));
    if (member->peer->enter)
        member->peer->enter(member->index);
    job.slots = calloc(hold, sizeof(*job.slots));
    if (!job.slots)
        err(1, "cannot allocate %zu slots", hold);

    int64_t start = member_meet(member, &job);
    int64_t end = start + member->tally->ns;
    size_t slots = 0;
    for (int64_t before = clock_ns(), after; before < end; before = after) {
        member->peer->run(&job);
        after = clock_ns();
        if (before >= start && after <= end)
            slots += job.laps * hold;
    }
    if (slots == 0)
        errx(1, "worker %d did nothing in the window", member->index);
    atomic_fetch_add(&member->tally->slots, (long long)slots);
    free(job.slots);
    return NULL;
}

void crowd_work(const struct peer *peer, const struct params *params, int process,
                struct tally *tally)
{
    struct member members[PARAMS_WORKERS];
    int count = (int)params->threads;
    for (int i = 0; i < count; i++) {
        members[i] = (struct member){
            .peer = peer, .params = params, .tally = tally, .index = process * count + i};
        if (pthread_create(&members[i].thread, NULL, member_work, &members[i]) != 0)
            errx(1, "cannot start a thread");
    }
    for (int i = 0; i < count; i++)
        pthread_join(members[i].thread, NULL);
}
