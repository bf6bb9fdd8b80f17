/* A client is halted at each point of a send or a receive. Beyond what client_harness.h requires,
 * nothing may arrive twice or out of its sender's order, and only slots that the subject had may be
 * lost. */
#include <string.h>
#include <sys/mman.h>

#include "tests/crash/support/client_harness.h"

#define SUBJECT (trial.subject)
#define DETAILS ((const struct details *)trial.scenario->details)

/* Slots are numbered. The rival's come first, in the order in which it sends them. */
enum {
    SUBJECT_FIRST = 8,
    NUMBERS = SUBJECT_FIRST + SCENARIO_BATCH
};

struct details {
    int role, mode, when_full;
    size_t queued; /* before the scenario runs */
    size_t depth;
    size_t batch;         /* 0: the calls for one slot */
    bool is_warm;         /* the subject has made these calls before, so it takes the fast path */
    bool is_polled;       /* the first receiver waits on its descriptor */
    bool receiver_leaves; /* the first receiver closes while the subject is halted */
};

/* This is shared with the subject's process. */
static struct results {
    bool was_sent[NUMBERS];
    int by_subject[NUMBERS], by_receiver[2][NUMBERS];
} * results;

/* These are the rival's endpoints. The first receiver has the scenario's policy for a full channel.
 * The second exists only in a broadcast, and has the policy to wait. */
static struct endpoint sender, receivers[2];
static uint64_t next_number;
static poold_channel *channel; /* the subject's */

static poold_channel *open_end(struct user user, const char *name, int role, int when_full)
{
    poold_channel *opened = NULL;
    size_t depth =
        when_full == DETAILS->when_full && DETAILS->depth ? DETAILS->depth : SCENARIO_SLOTS;
    const poold_channel_options *how =
        CHANNEL_OPTIONS(.mode = DETAILS->mode, .when_full = when_full, .depth = depth,
                        .ephemeral = 1, .spin_us = -1);
    assert_ok(poold_channel_open_with(user.client, name, role, how, &opened));
    return opened;
}

static void fill(size_t count)
{
    for (SUBJECT.count = 0; SUBJECT.count < count; SUBJECT.count++) {
        SUBJECT.slots[SUBJECT.count] = frames_take(SUBJECT.user, 0);
        number_write(&SUBJECT.slots[SUBJECT.count], SUBJECT_FIRST + SUBJECT.count);
    }
}

static void send_all(void)
{
    size_t sent = 0;
    if (DETAILS->batch)
        subject_succeeds(poold_send_many(channel, SUBJECT.slots, SUBJECT.count, AWAIT_MS, &sent));
    else
        sent = subject_succeeds(poold_send_slot(channel, SUBJECT.slots, AWAIT_MS));
    memset(&results->was_sent[SUBJECT_FIRST], true, sent);
    SUBJECT.count -= sent;
    memmove(SUBJECT.slots, SUBJECT.slots + sent, SUBJECT.count * sizeof *SUBJECT.slots);
}

static void receive(void)
{
    size_t count = 1;
    int timeout_ms = trial.scenario->on_sleep ? AWAIT_MS : 0;
    int error = DETAILS->batch
                    ? poold_recv_many(channel, SUBJECT.slots, DETAILS->batch, timeout_ms, &count)
                    : poold_recv(channel, SUBJECT.slots, timeout_ms);
    if (error == POOLD_E_TIMEOUT && !timeout_ms)
        return;
    assert_ok(error);
    for (size_t i = 0; i < count; i++)
        if (subject_succeeds(poold_release(SUBJECT.user.client, SUBJECT.slots[i].handle)))
            results->by_subject[SUBJECT.slots[i].tag % NUMBERS]++;
}

static void warm_up(void)
{
    poold_channel *out = open_end(SUBJECT.user, "warm-up", POOLD_SEND, POOLD_FULL_WAIT);
    poold_channel *in = open_end(SUBJECT.user, "warm-up", POOLD_RECV, POOLD_FULL_WAIT);
    fill(1);
    channel = out;
    send_all();
    channel = in;
    receive();
    poold_channel_close(out);
    poold_channel_close(in);
    *results = (struct results){0};
}

static void prepare(void)
{
    if (DETAILS->is_warm)
        warm_up();
    channel = open_end(SUBJECT.user, "line", DETAILS->role, DETAILS->when_full);
    if (DETAILS->role == POOLD_SEND)
        fill(DETAILS->batch ? DETAILS->batch : 1);
}

static void set_up(void)
{
    struct user user = trial.rival.user;
    *results = (struct results){0};
    next_number = 0;
    sender = receivers[0] = receivers[1] = (struct endpoint){.user = user};
    sender.channel = open_end(user, "line", POOLD_SEND, DETAILS->when_full);
    receivers[0].channel = open_end(user, "line", POOLD_RECV, DETAILS->when_full);
    if (DETAILS->mode == POOLD_BROADCAST)
        receivers[1].channel = open_end(user, "line", POOLD_RECV, POOLD_FULL_WAIT);
}

static void send_next(void)
{
    if (trial.rival.count)
        rival_release_down_to(trial.rival.count - 1);
    require(next_number < SUBJECT_FIRST);
    assert_ok(endpoint_send(&sender, next_number, AWAIT_MS));
    results->was_sent[next_number++] = true;
}

static void before_run(void)
{
    while (next_number < DETAILS->queued)
        send_next();
    if (DETAILS->is_polled) {
        require(poold_channel_fd(receivers[0].channel) >= 0);
        assert_empty(&receivers[0]);
    }
}

static void drain(void)
{
    poold_slot slot;
    for (size_t i = 0; i < COUNT_OF(receivers); i++) {
        while (receivers[i].channel && endpoint_recv(&receivers[i], &slot, 0) == 0) {
            uint64_t number = number_read(&slot);
            assert_in_range(number, 0, NUMBERS - 1);
            for (uint64_t later = number;
                 later < (number < SUBJECT_FIRST ? SUBJECT_FIRST : NUMBERS); later++)
                assert_int_equal(results->by_receiver[i][later], 0);
            results->by_receiver[i][number]++;
            endpoint_release(&receivers[i], &slot);
        }
    }
}

static void while_halted(void)
{
    if (DETAILS->receiver_leaves) {
        poold_channel_close(receivers[0].channel);
        receivers[0].channel = NULL;
    }
    if (DETAILS->when_full == POOLD_FULL_WAIT && DETAILS->depth)
        drain();
    send_next();
    if (DETAILS->is_polled)
        await_readable(poold_channel_fd(receivers[0].channel));
    drain();
    assert_int_equal(results->by_receiver[!receivers[0].channel][next_number - 1], 1);
}

static void verify_receiver(size_t receiver)
{
    bool competes = DETAILS->mode == POOLD_QUEUE && DETAILS->role == POOLD_RECV;
    size_t lost = 0, allowed_losses = 0;
    for (size_t number = 0; number < NUMBERS; number++) {
        int got = results->by_receiver[receiver][number] + competes * results->by_subject[number];
        assert_in_range(got, 0,
                        results->was_sent[number] ||
                            (number >= SUBJECT_FIRST && !subject_is_unharmed()));
        lost += results->was_sent[number] && !got;
    }
    if (receiver == 0 && DETAILS->when_full == POOLD_FULL_DROP_OLDEST)
        allowed_losses = poold_channel_dropped(receivers[0].channel);
    /* A slot is lost with a subject that has received it, or has dropped it and not yet counted the
     * drop. An eviction can also take a reference that is on its way to a subscriber. */
    if (!subject_is_unharmed() && (competes || trial.disruption == EVICTED_AND_RESUMED ||
                                   (receiver == 0 && DETAILS->when_full == POOLD_FULL_DROP_OLDEST)))
        allowed_losses += DETAILS->batch ? DETAILS->batch : 1;
    assert_in_range(lost, 0, allowed_losses);
}

/* This must run before a client or the channel goes away, since that would free stuck slots. */
static void assert_none_stuck(void)
{
    drain();
    rival_take_up_to(trial.slots);
}

/* A subject that subscribes has slots queued until it disconnects, so it is not checked here. */
static void after_run(void)
{
    if (DETAILS->mode == POOLD_QUEUE || DETAILS->role == POOLD_SEND)
        assert_none_stuck();
}

static void verify(void)
{
    if (trial.disruption == KILLED)
        while_halted();
    assert_none_stuck();
    for (size_t i = 0; i < COUNT_OF(receivers); i++) {
        if (receivers[i].channel)
            verify_receiver(i);
        poold_channel_close(receivers[i].channel);
    }
    poold_channel_close(sender.channel);
}

#define SCENARIO(its_name, function, ...)                                                         \
    .name = (its_name), .prepare = prepare, .run = (function), .most_in_use = SCENARIO_BATCH + 1, \
    .set_up = set_up, .before_run = before_run, .while_halted = while_halted,                     \
    .after_run = after_run, .verify = verify, .details = &(const struct details)                  \
    {                                                                                             \
        __VA_ARGS__                                                                               \
    }
#define SEND(name, ...) SCENARIO(name, send_all, POOLD_SEND, __VA_ARGS__)
#define RECV(name, ...) SCENARIO(name, receive, POOLD_RECV, __VA_ARGS__)
#define QUEUE POOLD_QUEUE, POOLD_FULL_WAIT
#define DROPPING(mode) mode, POOLD_FULL_DROP_OLDEST, .queued = 2, .depth = 2

static const struct scenario scenarios[] = {
    {SEND("queue send", QUEUE, .queued = 2)},
    {RECV("queue recv", QUEUE, .queued = 2)},
    {SEND("fast send", QUEUE, .queued = 2, .is_warm = true)},
    {RECV("fast recv", QUEUE, .queued = 2, .is_warm = true)},
    {SEND("batch send", QUEUE, .queued = 2, .batch = SCENARIO_BATCH, .is_warm = true)},
    {RECV("batch recv", QUEUE, .queued = 4, .batch = SCENARIO_BATCH, .is_warm = true)},
    {SEND("dropping send", DROPPING(POOLD_QUEUE))},
    {RECV("dropping recv", DROPPING(POOLD_QUEUE))},
    {SEND("broadcast send", DROPPING(POOLD_BROADCAST))},
    {RECV("broadcast recv", DROPPING(POOLD_BROADCAST))},
    {SEND("broadcast to a subscriber that leaves", POOLD_BROADCAST, POOLD_FULL_WAIT,
          .receiver_leaves = true)},
    {SEND("send that waits", QUEUE, .queued = 2, .depth = 2), .on_sleep = drain},
    {RECV("recv that waits", QUEUE, .queued = 0), .on_sleep = send_next},
    {SEND("send that wakes an event loop", QUEUE, .is_polled = true)},
    {SEND("brokered send", QUEUE, .queued = 2, .is_warm = true), .setting = "mode=brokered"},
    {RECV("brokered recv", QUEUE, .queued = 2, .is_warm = true), .setting = "mode=brokered"},
};

int main(int argc, char **argv)
{
    results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(results != MAP_FAILED);
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
