/* The leader times; the follower only answers. A span ends with a round trip, so that a stream's
 * time covers the arrival of every slot that was sent. */
#include "tests/bench/peers/handoff.h"

#include <err.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/bench/harness/clock.h"

struct leader {
    const struct peer *peer;
    void (*run)(const struct leg *leg);
    struct leg stretch; /* the next one */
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
    if (!peer->relay)
        errx(2, "this peer hands nothing off");
    if (params->hold > 1 && (is_ping(params) || !peer->relay_batch))
        errx(2, "this peer has no batches for shape=%s", params->shape);
    if (params->tail && !is_ping(params))
        errx(2, "a stream has no tail");
    return true;
}

static void meet(struct tally *tally, long meeting)
{
    int64_t deadline = clock_ns() + MEET_LIMIT_MS * NS_PER_MS;
    atomic_fetch_add(&tally->ready, 1);
    while (atomic_load(&tally->ready) < meeting * WORKERS) {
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

static void lead_one(struct leader *leader, enum leg_kind kind)
{
    leader->peer->relay(&(struct leg){.kind = kind, .first = leader->stretch.first++, .count = 1});
}

/* Stretches double until the clock is rarely read. Returns the number of slots that were sent. */
static uint64_t lead_span(struct leader *leader, long ms)
{
    struct leg *stretch = &leader->stretch;
    uint64_t first = stretch->first;
    int64_t now = clock_ns();
    for (int64_t end = now + ms * NS_PER_MS; now < end;) {
        int64_t start = now;
        leader->run(stretch);
        now = clock_ns();
        stretch->first += stretch->count;
        if (now - start < STRETCH_NS)
            stretch->count *= 2;
    }
    lead_one(leader, LEG_PING);
    return stretch->first - first;
}

static int64_t time_round_trips(void *context, size_t count)
{
    struct leader *leader = context;
    const struct leg leg = {.kind = LEG_PING, .first = leader->stretch.first, .count = count};
    leader->stretch.first += count;
    int64_t start = clock_ns();
    leader->peer->relay(&leg);
    return clock_ns() - start;
}

static void lead_warm_up(struct leader *leader, const struct params *params)
{
    /* Enough slots to touch every page that the pool's slots start in, however slow that is. */
    while (leader->stretch.first < (uint64_t)params->slots * 8)
        lead_span(leader, 1);
    lead_span(leader, WARM_UP_MS);
}

static void lead_measure(struct leader *leader, const struct params *params, struct tally *tally)
{
    long sleeps = count_sleeps();
    int64_t start = clock_ns();
    long long sent = (long long)lead_span(leader, params->ms);
    tally->ns = clock_ns() - start;
    tally->slots = is_ping(params) ? 2 * sent : sent;
    if (is_ping(params) && params->sleep) {
        tally->waits = sent;
        tally->sleeps = count_sleeps() - sleeps;
    }
}

static void lead(struct leader *leader, const struct params *params, struct tally *tally)
{
    lead_warm_up(leader, params);
    if (params->tail)
        tally->tail = tail_measure(time_round_trips, leader, params->ms);
    else
        lead_measure(leader, params, tally);
    lead_one(leader, LEG_END);
}

void handoff_work(const struct peer *peer, const struct params *params, int worker,
                  struct tally *tally)
{
    struct leader leader = {.peer = peer,
                            .run = params->hold > 1 ? peer->relay_batch : peer->relay};
    leader.stretch = (struct leg){.kind = is_ping(params) ? LEG_PING : LEG_STREAM,
                                  .count = params->hold,
                                  .batch = params->hold};
    peer->link(params, worker);
    meet(tally, 1);
    if (worker == 0)
        lead(&leader, params, tally);
    else
        leader.run(&(struct leg){.kind = LEG_FOLLOW, .batch = params->hold});
    meet(tally, 2);
}
