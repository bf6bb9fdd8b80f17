/* The leader times; the follower only answers. A span ends with a round trip, so that a stream's
 * time covers the arrival of every slot that was sent. */
#include "tests/bench/peers/handoff.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/bench/harness/clock.h"

struct leader {
    const struct peer *peer;
    void (*run)(const struct handoff_job *job);
    struct handoff_job slice; /* the next one */
};

static bool is_ping(const struct params *params)
{
    return strcmp(params->shape, "ping-pong") == 0;
}

bool handoff_is_wanted(const struct peer *peer, const struct params *params)
{
    if (!is_ping(params) && strcmp(params->shape, "stream") != 0)
        return false;
    if (params->processes != WORKERS)
        errx(2, "shape=%s takes two processes", params->shape);
    if (!peer->hand_off)
        errx(2, "this peer hands nothing off");
    if (params->hold > 1 && (is_ping(params) || !peer->hand_off_batch))
        errx(2, "this peer has no batches for shape=%s", params->shape);
    if (params->calls && !is_ping(params))
        errx(2, "calls=1 takes shape=ping-pong");
    if (params->tail && !is_ping(params))
        errx(2, "a stream has no tail");
    return true;
}

static void wait_for_other(struct totals *totals, long barrier)
{
    int64_t deadline = clock_ns() + BARRIER_LIMIT_MS * NS_PER_MS;
    atomic_fetch_add(&totals->ready, 1);
    while (atomic_load(&totals->ready) < barrier * WORKERS) {
        if (clock_ns() > deadline)
            errx(1, "the other worker did not come");
        clock_sleep_ms(1);
    }
}

static long count_sleeps(void)
{
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) < 0)
        err(1, "cannot count context switches");
    return usage.ru_nvcsw;
}

static void lead_one(struct leader *leader, enum handoff_kind kind)
{
    leader->peer->hand_off(
        &(struct handoff_job){.kind = kind, .first = leader->slice.first++, .count = 1});
}

/* Sends for `ms`, in slices that double until the clock is rarely read. Returns the number of slots
 * that were sent. */
static uint64_t lead_span(struct leader *leader, long ms)
{
    struct handoff_job *slice = &leader->slice;
    uint64_t first = slice->first;
    int64_t now = clock_ns();
    for (int64_t end = now + ms * NS_PER_MS; now < end;) {
        int64_t start = now;
        leader->run(slice);
        now = clock_ns();
        slice->first += slice->count;
        if (now - start < SLICE_NS)
            slice->count *= 2;
    }
    lead_one(leader, HANDOFF_PING);
    return slice->first - first;
}

static int64_t time_round_trips(void *context, size_t count)
{
    struct leader *leader = context;
    const struct handoff_job job = {
        .kind = HANDOFF_PING, .first = leader->slice.first, .count = count};
    leader->slice.first += count;
    int64_t start = clock_ns();
    leader->peer->hand_off(&job);
    return clock_ns() - start;
}

static void lead_warm_up(struct leader *leader, const struct params *params)
{
    /* This sends enough slots to touch every page that a slot starts in, however long that
     * takes. */
    while (leader->slice.first < (uint64_t)params->slots * 8)
        lead_span(leader, 1);
    lead_span(leader, WARM_UP_MS);
}

static void lead_measure(struct leader *leader, const struct params *params, struct totals *totals)
{
    long sleeps = count_sleeps();
    int64_t start = clock_ns();
    long long sent = (long long)lead_span(leader, params->ms);
    totals->ns = clock_ns() - start;
    totals->slots = is_ping(params) && !params->calls ? 2 * sent : sent;
    if (is_ping(params) && params->sleep) {
        totals->waits = sent;
        totals->sleeps = count_sleeps() - sleeps;
    }
}

/* Times each message of a slow stream, with no warm-up, which would make the stream a busy one. */
static void lead_slowly(struct leader *leader, const struct params *params, struct totals *totals)
{
    size_t count = params->ms * params->rate / 1000 + 1;
    double *times = calloc(count, sizeof(*times));
    if (!times)
        err(1, "cannot allocate %zu times", count);
    for (size_t i = 0; i < count; i++) {
        clock_sleep_ms(1000 / params->rate);
        int64_t start = clock_ns();
        lead_one(leader, HANDOFF_STREAM);
        times[i] = (double)(clock_ns() - start);
    }
    totals->ns = (long long)median_of(times, count);
    totals->slots = 1;
    free(times);
}

static void lead(struct leader *leader, const struct params *params, struct totals *totals)
{
    if (!params->rate)
        lead_warm_up(leader, params);
    if (params->rate)
        lead_slowly(leader, params, totals);
    else if (params->tail)
        totals->tail = tail_measure(time_round_trips, leader, params->ms);
    else
        lead_measure(leader, params, totals);
    lead_one(leader, HANDOFF_END);
}

void handoff_work(const struct peer *peer, const struct params *params, int worker,
                  struct totals *totals)
{
    struct leader leader = {.peer = peer,
                            .run = params->hold > 1 ? peer->hand_off_batch : peer->hand_off};
    leader.slice = (struct handoff_job){.kind = is_ping(params) ? HANDOFF_PING : HANDOFF_STREAM,
                                        .count = params->hold,
                                        .batch = params->hold};
    peer->link(params, worker);
    wait_for_other(totals, 1);
    if (worker == 0)
        lead(&leader, params, totals);
    else
        leader.run(&(struct handoff_job){.kind = HANDOFF_FOLLOW, .batch = params->hold});
    wait_for_other(totals, 2);
}
