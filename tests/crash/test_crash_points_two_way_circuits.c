/* One stage of a two-way circuit is halted at each point of a step, and the rival is the other.
 * Beyond what client_harness.h requires, what was sent either way must arrive once and in order,
 * unless the subject had received it. */
#include <pthread.h>
#include <sys/mman.h>

#include "tests/crash/support/client_harness.h"
#include "tests/support/circuit_helpers.h"
#include "tests/support/stage.h"

#define DETAILS ((const struct details *)trial.scenario->details)
#define BURST 64
#define IN_FLIGHT 3

/* The opener sends on "line", and its peer on "back". */
enum side {
    OPENER,
    PEER
};

static const char *const sends_on[] = {"line", "back"};

struct details {
    enum side side; /* the subject's */
    enum stage_step step;
    bool is_first; /* this is the circuit's first round */
    bool is_shut;  /* the circuit has been drained, unknown to its ends */
};

struct order {
    enum stage_step first, last;
    size_t times; /* 0 ends the orders */
};

/* The subject writes this, in memory that it shares with the test. */
static struct outcome {
    uint64_t received, sent; /* before its step */
    bool has_succeeded;
} * outcome;

static struct stage own; /* the subject's or the rival's */
static bool was_two_way;

static void open_stage(struct user user, enum side side)
{
    own = stage_open(user, sends_on[!side], sends_on[side]);
}

static void set_up(void)
{
    *outcome = (struct outcome){0};
    open_stage(trial.rival.user, !DETAILS->side);
}

/* The rival leads the warm-up, and has the subject take the steps of its side. */
static void repeat(enum side side, enum stage_step first, enum stage_step last, size_t times)
{
    if (side != DETAILS->side) {
        stage_repeat(&own, first, last, times);
        return;
    }
    child_send(trial.other, &(struct order){first, last, times}, sizeof(struct order));
    child_take(trial.other);
}

static void follow(void)
{
    struct order order;
    open_stage(trial.subject.user, DETAILS->side);
    child_post(trial.other, 0);
    do {
        child_receive(trial.other, &order, sizeof order);
        stage_repeat(&own, order.first, order.last, order.times);
        *outcome = (struct outcome){own.received, .sent = own.sent};
        child_post(trial.other, 0);
    } while (order.times);
    was_two_way = circuit_is_two_way(own.user.pool);
}

/* Takes one slot round from the opener's acquire. Returns at the subject's step if `stops`. */
static void go_round(bool stops)
{
    for (unsigned point = STAGE_ACQUIRE; point < STAGE_ACQUIRE + 2 * STAGE_STEPS; point++) {
        enum side side = point / STAGE_STEPS % 2;
        enum stage_step step = point % STAGE_STEPS;
        if (stops && side == DETAILS->side && step == DETAILS->step)
            return;
        repeat(side, step, step, 1);
    }
}

static void lead(void)
{
    const struct details *details = DETAILS;
    child_take(trial.other);
    for (int sent = 0; sent < STAGE_SENDS_BEFORE_OPENING; sent += BURST) {
        repeat(OPENER, STAGE_ACQUIRE, STAGE_SEND, BURST);
        repeat(PEER, STAGE_RECEIVE, STAGE_SEND, BURST);
        repeat(OPENER, STAGE_RECEIVE, STAGE_RELEASE, BURST);
    }
    go_round(details->is_first);
    if (!details->is_first) { /* both queues get a slot, and the subject's own has two */
        repeat(OPENER, STAGE_ACQUIRE, STAGE_SEND, IN_FLIGHT);
        repeat(PEER, STAGE_RECEIVE, STAGE_SEND, details->side == OPENER ? 2 : 1);
        if (details->step != STAGE_RECEIVE)
            repeat(details->side, STAGE_RECEIVE, details->step - 1, 1);
    }
    if (details->is_shut)
        report_stat(trial.daemon, "frames", "in_use");
    repeat(details->side, 0, 0, 0);
}

static void run(void)
{
    enum stage_step step = DETAILS->step;
    bool has_succeeded = subject_succeeds(stage_call(&own, step));
    if (step == STAGE_RECEIVE && subject_is_unharmed())
        assert_int_equal(own.slot.tag, own.received);
    if (step == STAGE_SEND ? !has_succeeded : step != STAGE_RELEASE && has_succeeded)
        trial.subject.slots[trial.subject.count++] = own.slot;
    outcome->has_succeeded = has_succeeded;
}

static bool took_its_path(void)
{
    if (DETAILS->is_shut)
        return was_two_way && !circuit_is_two_way(own.user.pool);
    return circuit_is_two_way(own.user.pool) &&
           (DETAILS->step != STAGE_SEND || *circuit_word(sends_on[DETAILS->side]));
}

/* Returns false if the queue is empty. Up to `most_lost` numbers may be missing. */
static bool take_next(struct stage *stage, uint64_t most_lost)
{
    int error = stage_call(stage, STAGE_RECEIVE);
    if (error == POOLD_E_TIMEOUT)
        return false;
    assert_ok(error);
    assert_in_range(number_read(&stage->slot), stage->received, stage->received + most_lost);
    stage->received = stage->slot.tag + 1;
    stage_step(stage, STAGE_RELEASE);
    return true;
}

static void *answer_all(void *unused)
{
    while (take_next(&own, 0))
        stage_repeat(&own, STAGE_ACQUIRE, STAGE_SEND, 1);
    assert_true(own.received >= outcome->sent);
    return unused;
}

/* A thread that has never joined the circuit must not wait for the subject either. */
static void while_halted(void)
{
    pthread_t thread;
    if (trial.disruption != STARVED_AND_RESUMED) {
        answer_all(NULL);
        return;
    }
    require(pthread_create(&thread, NULL, answer_all, NULL) == 0);
    pthread_join(thread, NULL);
}

static void verify(void)
{
    bool sends = DETAILS->step == STAGE_SEND, receives = DETAILS->step == STAGE_RECEIVE;
    bool is_killed = trial.disruption <= OVERTAKEN_AND_KILLED;
    uint64_t sent = outcome->sent + (sends && outcome->has_succeeded);
    while (take_next(&own, 0))
        continue;
    assert_in_range(own.received, sent, is_killed ? outcome->sent + sends : sent);

    struct stage heir = stage_open(own.user, sends_on[!DETAILS->side], NULL);
    uint64_t most_lost = receives && !outcome->has_succeeded;
    heir.received = outcome->received + (receives && outcome->has_succeeded);
    while (take_next(&heir, most_lost))
        most_lost = 0;
    assert_in_range(own.sent, heir.received, heir.received + most_lost);
    json_t *channels = value_array(report(trial.daemon, "channels", NULL), "channels");
    assert_int_at(channels, "0.queued", 0);
    assert_int_at(channels, "1.queued", 0);
    assert_int_at(value_only(value_select(channels, "name", sends_on[!DETAILS->side])), "sent",
                  own.sent);
}

#define SCENARIO(name, ...)                                                                      \
    {                                                                                            \
        name, follow, run, took_its_path, IN_FLIGHT,                                             \
            .slots = BURST + IN_FLIGHT, .most_passes = 8, .uses_caches = true, .set_up = set_up, \
            .meanwhile = lead, .while_halted = while_halted, .verify = verify,                   \
            .details = &(const struct details)                                                   \
        {                                                                                        \
            __VA_ARGS__                                                                          \
        }                                                                                        \
    }

static const struct scenario scenarios[] = {
    SCENARIO("opening", OPENER, STAGE_SEND, .is_first = true),
    SCENARIO("joining", PEER, STAGE_RECEIVE, .is_first = true),
    SCENARIO("naming the way back", PEER, STAGE_SEND, .is_first = true),
    SCENARIO("joining the way back", OPENER, STAGE_RECEIVE, .is_first = true),
    SCENARIO("the opener's receive", OPENER, .step = STAGE_RECEIVE),
    SCENARIO("the opener's release", OPENER, .step = STAGE_RELEASE),
    SCENARIO("the opener's acquire", OPENER, .step = STAGE_ACQUIRE),
    SCENARIO("the opener's send", OPENER, .step = STAGE_SEND),
    SCENARIO("the peer's receive", PEER, .step = STAGE_RECEIVE),
    SCENARIO("the peer's release", PEER, .step = STAGE_RELEASE),
    SCENARIO("the peer's acquire", PEER, .step = STAGE_ACQUIRE),
    SCENARIO("the peer's send", PEER, .step = STAGE_SEND),
    SCENARIO("the opener's receive at a closed gate", OPENER, STAGE_RECEIVE, .is_shut = true),
    SCENARIO("the opener's release at a closed gate", OPENER, STAGE_RELEASE, .is_shut = true),
    SCENARIO("the peer's acquire at a closed gate", PEER, STAGE_ACQUIRE, .is_shut = true),
    SCENARIO("the peer's send at a closed gate", PEER, STAGE_SEND, .is_shut = true),
};

int main(int argc, char **argv)
{
    outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(outcome != MAP_FAILED);
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
