/* A client is halted at each point of a step on a circuit, or of ending one. Beyond what
 * client_harness.h requires, what was sent must arrive once and in order, unless the subject had
 * received it. The rival is the queue's other end, or both ends. */
#include <pthread.h>
#include <sys/mman.h>

#include "tests/crash/support/client_harness.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"

#define SUBJECT (&trial.subject)
#define RIVAL (&trial.rival)
#define DETAILS ((const struct details *)trial.scenario->details)
#define SLOTS 72
#define LARGE_BATCH 64 /* with which the queue earns its circuit */
#define CIRCUIT_SLOTS 5
#define SENDS_BETWEEN_LOOKS 1024

struct details {
    int role;            /* the subject's, or 0 if it is a third party */
    size_t count;        /* of the slots in its call */
    size_t queued;       /* before the scenario runs */
    bool holds;          /* the subject has the slots for its call */
    bool are_new;        /* those are not the circuit's */
    bool is_shut;        /* the circuit has been drained, unknown to its ends */
    bool has_not_joined; /* the receiver */
    bool opens;          /* there is no circuit until the subject's send */
};

/* This is shared with the subject's process. */
static struct stream {
    uint64_t begun, sent; /* how many sends have */
    uint64_t arrived;     /* the number after the last that has */
    uint64_t most_lost;   /* that the subject may have taken unseen */
} * stream;

static poold_channel *sender, *receiver;

static poold_channel *open_end(struct user user, int role)
{
    poold_channel *opened = NULL;
    assert_ok(poold_channel_open_with(
        user.client, "line", role,
        CHANNEL_OPTIONS(.depth = LARGE_BATCH, .ephemeral = 1, .spin_us = -1), &opened));
    return opened;
}

/* A call takes its fast path only from a line that has called before, so the warm-up uses these. */

static void acquire(struct test_client *self, size_t count)
{
    poold_slot *slots = &self->slots[self->count];
    if (subject_succeeds(count == 1 ? poold_acquire(self->user.pool, slots, 0)
                                    : poold_acquire_many(self->user.pool, slots, count, 0)))
        self->count += count;
}

static void send_held(struct test_client *self, size_t count)
{
    size_t sent = 0;
    poold_slot *slots = &self->slots[self->count -= count];
    for (size_t i = 0; i < count; i++)
        slots[i].tag = stream->sent + i;
    stream->begun = stream->sent + count;
    if (count == 1)
        sent = subject_succeeds(poold_send_slot(sender, slots, 0));
    else
        subject_succeeds(poold_send_many(sender, slots, count, 0, &sent));
    stream->sent += sent;
}

static size_t receive_within(struct test_client *self, size_t most, int timeout_ms)
{
    size_t count = 0;
    poold_slot *slots = &self->slots[self->count];
    int error = most == 1 ? poold_recv(receiver, slots, timeout_ms)
                          : poold_recv_many(receiver, slots, most, timeout_ms, &count);
    count = most == 1 ? !error : count;
    assert_ok(error == POOLD_E_TIMEOUT ? 0 : error);
    /* A slot that has been forced from the subject may have its next holder's tag. */
    bool is_reliable = self == RIVAL || trial.disruption != EVICTED_AND_RESUMED;
    for (size_t i = 0; i < count; i++) {
        if (!is_reliable && slots[i].tag != stream->arrived)
            continue;
        assert_in_range(slots[i].tag, stream->arrived, stream->arrived + stream->most_lost);
        assert_true(slots[i].tag < stream->begun);
        stream->arrived = slots[i].tag + 1;
    }
    self->count += count;
    return count;
}

static void receive(struct test_client *self, size_t most)
{
    assert_true(receive_within(self, most, 0) > 0);
}

static void release(struct test_client *self, size_t count)
{
    const poold_slot *slots = &self->slots[self->count -= count];
    subject_succeeds(count == 1 ? poold_release(self->user.client, slots->handle)
                                : poold_release_many(self->user.client, slots, count));
}

enum step {
    ACQUIRE,
    SEND,
    RECEIVE,
    RELEASE,
    READY
};
static void (*const steps[])(struct test_client *, size_t) = {acquire, send_held, receive, release};

/* The rival leads the warm-up, and has the subject take the steps of its role. */
static void step(enum step step, size_t count)
{
    if (!count)
        return;
    if (DETAILS->role != (step <= SEND ? POOLD_SEND : POOLD_RECV)) {
        steps[step](RIVAL, count);
        return;
    }
    child_post(trial.other, count * (READY + 1) + step);
    child_take(trial.other);
}

static void follow(void)
{
    if (DETAILS->role == POOLD_SEND)
        sender = open_end(SUBJECT->user, POOLD_SEND);
    if (DETAILS->role == POOLD_RECV)
        receiver = open_end(SUBJECT->user, POOLD_RECV);
    child_post(trial.other, 0);
    for (uint64_t order; (order = child_take(trial.other)) != READY; child_post(trial.other, 0))
        steps[order % (READY + 1)](SUBJECT, order / (READY + 1));
}

static void go_round(size_t count)
{
    for (enum step next = ACQUIRE; next < READY; next++)
        step(next, count);
}

static void earn_circuit(void)
{
    const _Atomic uint64_t *circuit = circuit_word("line");
    int64_t deadline = now_ms() + AWAIT_MS;
    while (!*circuit) {
        assert_true(now_ms() < deadline);
        go_round(LARGE_BATCH);
    }
}

/* The first look starts the run that earns a circuit, and the second opens it. */
static void come_close_to_opening(void)
{
    while (stream->sent + LARGE_BATCH < 2 * SENDS_BETWEEN_LOOKS)
        go_round(LARGE_BATCH);
    go_round(2 * SENDS_BETWEEN_LOOKS - stream->sent);
}

static void lead(void)
{
    const struct details *details = DETAILS;
    child_take(trial.other);
    go_round(1);
    if (details->opens) {
        come_close_to_opening();
    } else {
        earn_circuit();
        go_round(details->has_not_joined ? 0 : details->are_new ? details->queued : CIRCUIT_SLOTS);
    }
    if (details->holds && details->role == POOLD_RECV) {
        for (enum step next = ACQUIRE; next <= RECEIVE; next++)
            step(next, details->count);
    }
    step(ACQUIRE, details->queued);
    step(SEND, details->queued);
    if (details->holds && details->role == POOLD_SEND)
        step(ACQUIRE, details->count);
    if (details->is_shut)
        report_stat(trial.daemon, "frames", "in_use");
    child_post(trial.other, READY);
}

static void set_up(void)
{
    *stream = (struct stream){0};
    sender = DETAILS->role != POOLD_SEND ? open_end(RIVAL->user, POOLD_SEND) : NULL;
    receiver = DETAILS->role != POOLD_RECV ? open_end(RIVAL->user, POOLD_RECV) : NULL;
}

static void run_acquire(void)
{
    acquire(SUBJECT, DETAILS->count);
}

static void run_send(void)
{
    send_held(SUBJECT, DETAILS->count);
}

static void run_receive(void)
{
    receive(SUBJECT, DETAILS->count);
}

static void run_release(void)
{
    release(SUBJECT, DETAILS->count);
}

static void run_wait(void)
{
    receive_within(SUBJECT, 1, AWAIT_MS);
}

/* This reads every slot's word, which evicts. */
static void run_look(void)
{
    size_t count = 0;
    assert_ok(poold_release_all(SUBJECT->user.client, SUBJECT->user.pool, &count));
    assert_int_equal(count, 0);
}

/* A receive with its details ends the circuit. */
static void run_receive_message(void)
{
    poold_message message;
    assert_ok(poold_recv_message(receiver, &message, 0));
    stream->arrived++;
    SUBJECT->slots[SUBJECT->count++] = message.slot;
}

static void rival_send_one(void)
{
    if (stream->arrived < stream->sent)
        return;
    if (!RIVAL->count)
        acquire(RIVAL, 1);
    send_held(RIVAL, 1);
}

/* Whatever had been sent when this began must arrive. */
static void rival_receive_all(void)
{
    uint64_t sent = stream->sent;
    for (size_t count; receiver && (count = receive_within(RIVAL, 2, 0));)
        release(RIVAL, count);
    assert_true(!receiver || stream->arrived + stream->most_lost >= sent);
}

static void *drain_on_a_new_thread(void *unused)
{
    rival_receive_all();
    return unused;
}

/* A receiver that has never joined the circuit must not wait for the subject either. */
static void while_halted(void)
{
    pthread_t thread;
    if (trial.disruption != STARVED_AND_RESUMED) {
        rival_receive_all();
        return;
    }
    require(pthread_create(&thread, NULL, drain_on_a_new_thread, NULL) == 0);
    pthread_join(thread, NULL);
}

static void verify(void)
{
    if (!receiver) {
        stream->most_lost = subject_is_unharmed() ? 0 : DETAILS->count;
        receiver = open_end(RIVAL->user, POOLD_RECV);
    }
    rival_receive_all();
    json_t *line = value_find(report(trial.daemon, "channels", NULL), "channels.0");
    assert_int_at(line, "queued", 0);
    /* In the ring, the last message of a killed sender may be counted only at the next send. */
    assert_in_range(value_int(line, "sent"), stream->sent, stream->begun);
    assert_in_range(value_int(line, "received"), value_int(line, "sent"), stream->begun);
}

static bool has_circuit(void)
{
    return *circuit_word("line");
}

#define SCENARIO(name, run, most, ...)                                                        \
    {                                                                                         \
        name, follow, run, .most_in_use = (most), .slots = SLOTS, .uses_caches = true,        \
                           .set_up = set_up, .meanwhile = lead, .while_halted = while_halted, \
                           .verify = verify, __VA_ARGS__                                      \
    }
#define WITH(...) .details = (&(const struct details){__VA_ARGS__})

static const struct scenario scenarios[] = {
    SCENARIO("acquire", run_acquire, 1, WITH(POOLD_SEND, 1, .queued = 2)),
    SCENARIO("batch acquire", run_acquire, 2, WITH(POOLD_SEND, 2, .queued = 2)),
    SCENARIO("acquire at a closed gate", run_acquire, 1,
             WITH(POOLD_SEND, 1, .queued = 2, .is_shut = true)),
    SCENARIO("send", run_send, 1, WITH(POOLD_SEND, 1, .queued = 2, .holds = true)),
    SCENARIO("batch send", run_send, 2, WITH(POOLD_SEND, 2, .queued = 2, .holds = true)),
    SCENARIO("send of new slots", run_send, 2,
             WITH(POOLD_SEND, 2, .queued = 2, .holds = true, .are_new = true)),
    SCENARIO("send at a closed gate", run_send, 1,
             WITH(POOLD_SEND, 1, .queued = 2, .holds = true, .is_shut = true)),
    SCENARIO("opening", run_send, 1, WITH(POOLD_SEND, 1, .holds = true, .opens = true),
             .took_its_path = has_circuit, .most_passes = 8),
    SCENARIO("receive", run_receive, 3, WITH(POOLD_RECV, 1, .queued = 3)),
    SCENARIO("joining", run_receive, 3, WITH(POOLD_RECV, 1, .queued = 3, .has_not_joined = true)),
    SCENARIO("batch receive", run_receive, 3, WITH(POOLD_RECV, 2, .queued = 3)),
    SCENARIO("receive at a closed gate", run_receive, 3,
             WITH(POOLD_RECV, 1, .queued = 3, .is_shut = true)),
    SCENARIO("receive that ends it", run_receive_message, 3, WITH(POOLD_RECV, 1, .queued = 3)),
    SCENARIO("release", run_release, 2, WITH(POOLD_RECV, 1, .queued = 1, .holds = true)),
    SCENARIO("batch release", run_release, 3, WITH(POOLD_RECV, 2, .queued = 1, .holds = true)),
    SCENARIO("release at a closed gate", run_release, 3,
             WITH(POOLD_RECV, 2, .queued = 1, .holds = true, .is_shut = true)),
    SCENARIO("going to sleep", run_wait, 1, WITH(POOLD_RECV, .count = 1),
             .on_sleep = rival_send_one),
    SCENARIO("eviction by a third party", run_look, 0, WITH(.queued = 2)),
};

int main(int argc, char **argv)
{
    stream = mmap(NULL, sizeof *stream, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(stream != MAP_FAILED);
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
