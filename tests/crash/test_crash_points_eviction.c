/* Whoever ends or names a circuit, or evicts a cache, is halted before each of its swaps while the
 * daemon is stopped, so that no tick, report or sweep makes up for what another client fails to
 * finish. POOLD_TORTURE adds its other points. */
#include <stdlib.h>

#include "proto/channel/channel.h"
#include "proto/ledger/circuit.h"
#include "tests/crash/support/tracer.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"
#include "tests/support/stage.h"
#include <poolclient_inline.h>

#define SLOTS 8
#define BURST 64
#define QUEUED 3

/* The first two are called in the subject's process. Only `open` may need the daemon. */
struct scenario {
    size_t slots;
    void (*prepare)(struct child *parent);
    void (*run)(void);
    void (*open)(void);
    void (*fill)(struct child *subject);
    void (*while_halted)(void);
    void (*verify)(void);
};

static struct daemon *poold;
static struct user subject, rival;
static struct stage owners[2];
static poold_slot taken[SLOTS];

/* Returns with the next send about to open a circuit. */
static void send_bursts(struct child *receiver)
{
    for (int round = 0; round < STAGE_SENDS_BEFORE_OPENING / BURST; round++) {
        stage_repeat(owners, STAGE_ACQUIRE, STAGE_SEND, BURST);
        child_post(receiver, true);
        child_take(receiver);
        stage_repeat(owners, STAGE_RECEIVE, STAGE_RELEASE, owners->in ? BURST : 0);
    }
}

/* ---- The pool's only idle slot can be had, whoever has begun to evict it ---- */

/* This clears the markers and evicts, but takes nothing. */
static void ask_for_too_many(void)
{
    assert_true(poold_acquire_many(subject.pool, taken, SLOTS, 0) != 0);
}

static void ask_once(struct child *parent)
{
    ask_for_too_many();
    child_post(parent, 0);
}

static void open_owners(void)
{
    assert_ok(poold_acquire_many(rival.pool, taken + 1, SLOTS - 1, 0));
    owners[0] = stage_open(frames_open(poold, "owner"), "back", "line");
    owners[1] = stage_open(frames_open(poold, "owner"), "line", "back");
}

static void fill_cache(struct child *unused)
{
    (void)unused;
    cache_fill(owners->user, 1);
}

static void fill_batch(struct child *unused)
{
    (void)unused;
    cache_fill_batch(owners->user, &owners->slot, 1);
}

static void fill_both_ways(struct child *unused)
{
    (void)unused;
    for (int round = 0; round <= STAGE_SENDS_BEFORE_OPENING; round++) {
        stage_repeat(&owners[0], STAGE_ACQUIRE, STAGE_SEND, 1);
        stage_pass_on(&owners[1], 1);
        stage_repeat(&owners[0], STAGE_RECEIVE, STAGE_RELEASE, 1);
    }
    assert_true(circuit_goes_both_ways());
}

/* With options, an acquire goes by the markers, and makes no guess. */
static void take_the_idle_slot(void)
{
    assert_ok(poold_acquire_with(rival.pool, taken, 1, OPTIONS(.ttl_ms = -1)));
}

static void release_taken(void)
{
    assert_ok(poold_release_many(rival.client, taken, SLOTS));
    assert_int_equal(frames_stat(poold, "in_use"), 0);
}

/* ---- A sender retakes a slot only if the release that it has seen counts ---- */

static void hold_on_one_way(struct child *unused)
{
    (void)unused;
    for (int round = 0; round <= STAGE_SENDS_BEFORE_OPENING; round++) {
        stage_repeat(&owners[0], STAGE_ACQUIRE, STAGE_SEND, 1);
        stage_repeat(&owners[1], STAGE_RECEIVE, STAGE_RELEASE, 1);
    }
    stage_repeat(&owners[0], STAGE_ACQUIRE, STAGE_SEND, 1);
    stage_step(&owners[1], STAGE_RECEIVE);
    assert_true(*circuit_word("line") && !circuit_is_two_way(owners->user.pool));
}

/* The receiver is as if it had been stopped just after the store of its release. */
static void retake_and_release(void)
{
    poold_thread_of_(owners[1].user.pool)->circuit.receiving.way->receiver_word[0] += FREED_ONE;
    bool is_retaken = stage_call(&owners[0], STAGE_ACQUIRE) == 0;
    stage_step(&owners[!is_retaken], STAGE_RELEASE);
    take_the_idle_slot();
}

/* ---- A second sender may come just as the way back is being named ---- */

static void answer_bursts(struct child *parent)
{
    owners[1] = stage_open(subject, "line", "back");
    child_post(parent, 0);
    for (; child_take(parent); child_post(parent, 0))
        stage_pass_on(&owners[1], BURST);
    stage_repeat(&owners[1], STAGE_RECEIVE, STAGE_ACQUIRE, 1);
    assert_true(circuit_is_two_way(subject.pool));
}

static void answer(void)
{
    stage_step(&owners[1], STAGE_SEND);
}

static void open_asker(void)
{
    owners[0] = stage_open(rival, "back", "line");
}

static void ask_until_open(struct child *answerer)
{
    send_bursts(answerer);
    stage_repeat(owners, STAGE_ACQUIRE, STAGE_SEND, 1);
    child_post(answerer, false);
}

static void intrude(void)
{
    child_resume(poold->program->child);
    struct stage intruder = stage_open(rival, NULL, "back");
    stage_repeat(&intruder, STAGE_ACQUIRE, STAGE_SEND, 1);
}

/* The intruder's number is 0. */
static void receive_both(void)
{
    uint64_t sum = 0;
    for (int i = 0; i < 2; i++) {
        assert_ok(stage_call(owners, STAGE_RECEIVE));
        sum += number_read(&owners->slot);
        stage_step(owners, STAGE_RELEASE);
    }
    assert_int_equal(sum, owners->received);
}

/* ---- A daemon that starts may move the ring's tail during a delivery ---- */

static void receive_bursts(struct child *parent)
{
    owners[1] = stage_open(subject, "line", NULL);
    child_post(parent, 0);
    for (; child_take(parent); child_post(parent, 0))
        stage_repeat(&owners[1], STAGE_RECEIVE, STAGE_RELEASE, BURST);
}

/* A receive with its details ends the circuit. */
static void deliver(void)
{
    poold_message message;
    assert_ok(poold_recv_message(owners[1].in, &message, 0));
    assert_int_equal(message.sequence, owners[1].received + 1);
    assert_ok(poold_release(subject.client, message.slot.handle));
}

static void open_sender(void)
{
    owners[0] = stage_open(rival, NULL, "line");
}

static void fill_one_way(struct child *receiver)
{
    send_bursts(receiver);
    child_post(receiver, false);
    stage_repeat(owners, STAGE_ACQUIRE, STAGE_SEND, QUEUED);
    assert_true(*circuit_word("line"));
}

/* This is what daemon/startup/restore_channels.c does. */
static void move_the_tail(void)
{
    struct channel_view view = {circuit_channel("line"),
                                .cell_bits = channel_cell_bits(STAGE_DEPTH)};
    struct ring_header *ring = channel_ring(&view, 0);
    ring->tail +=
        cell_is_written(&view, ring->tail, ring->cells[ring_cell_index(&view, ring->tail)]);
}

static void receive_the_rest(void)
{
    json_t *line = value_find(report(poold, "channels", NULL), "channels.0");
    assert_int_at(line, "sent", owners->sent);
    assert_int_at(line, "queued", QUEUED - 1);
    struct stage heir = stage_open(rival, "line", NULL);
    heir.received = owners->sent - (QUEUED - 1);
    stage_repeat(&heir, STAGE_RECEIVE, STAGE_RELEASE, QUEUED - 1);
}

/* ---- The trials ---- */

static void run_subject(struct child *parent, void *context)
{
    const struct scenario *scenario = context;
    subject = frames_open(poold, "subject");
    scenario->prepare(parent);
    tracer_run_traced(parent, scenario->run);
    poold_disconnect(subject.client);
}

/* Without a point, it records the points instead. */
static void run_trial(const struct scenario *scenario, const struct breakpoint *point,
                      struct recording *recording)
{
    void *mark = testing_mark();
    rival = frames_open(poold, "rival");
    scenario->open();
    struct tracee tracee = {.child = child_start(run_subject, (void *)scenario)};
    child_take(tracee.child);
    assert_ledgers_sound(poold); /* so it is not stopped in the middle of a scan */
    child_pause(poold->program->child);
    scenario->fill(tracee.child);
    tracer_attach(&tracee);
    assert_true(cache_count(rival) > 0);
    if (point)
        assert_true(tracer_run_to(&tracee, *point));
    else
        tracer_record(&tracee, recording);
    scenario->while_halted();
    tracer_finish(&tracee);
    child_resume(poold->program->child);
    tracer_detach(&tracee);
    child_join(tracee.child);
    scenario->verify();
    assert_ledgers_sound(poold);
    for (size_t i = 0; i < 2; i++)
        if (owners[i].user.client != rival.client)
            poold_disconnect(owners[i].user.client);
    owners[0] = owners[1] = (struct stage){0};
    poold_disconnect(rival.client);
    AWAIT(value_length(report(poold, "clients", NULL), "clients") == 0);
    AWAIT(value_length(report(poold, "channels", NULL), "channels") == 0);
    testing_rewind(mark);
}

static void halted_anywhere(void **state)
{
    static struct recording recording;
    const struct scenario *scenario = *state;
    size_t trials = 0;
    poold = frames_start("direct", scenario->slots, "");
    run_trial(scenario, NULL, &recording); /* the first in a pool has more to do */
    run_trial(scenario, NULL, &recording);
    for (size_t i = 0; i < recording.count; i++) {
        if (recording.points[i].is_commit || getenv("POOLD_TORTURE")) {
            run_trial(scenario, &recording.points[i], NULL);
            trials++;
        }
    }
    print_message("%zu points, %zu trials\n", recording.count, trials);
    assert_true(trials > 0);
    daemon_stop(poold);
}

#define SCENARIO(name, ...)                                                        \
    {                                                                              \
        name, halted_anywhere, testing_setup, testing_teardown, &(struct scenario) \
        {                                                                          \
            __VA_ARGS__                                                            \
        }                                                                          \
    }
#define IDLE_IN(name, fill)                                                                  \
    SCENARIO(name, SLOTS, ask_once, ask_for_too_many, open_owners, fill, take_the_idle_slot, \
             release_taken)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        IDLE_IN("an idle slot in a cache", fill_cache),
        IDLE_IN("an idle slot in a batch", fill_batch),
        IDLE_IN("an idle slot in a circuit", fill_both_ways),
        SCENARIO("a release in doubt", SLOTS, ask_once, ask_for_too_many, open_owners,
                 hold_on_one_way, retake_and_release, release_taken),
        SCENARIO("naming the way back", BURST, answer_bursts, answer, open_asker, ask_until_open,
                 intrude, receive_both),
        SCENARIO("a delivery whose tail moves", BURST, receive_bursts, deliver, open_sender,
                 fill_one_way, move_the_tail, receive_the_rest),
    };
    return RUN_TESTS(tests, argc, argv);
}
