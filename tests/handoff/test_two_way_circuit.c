/* A two-way circuit keeps every promise of both its queues. One thread plays all the stages, so
 * that the state at each point of a round is known. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"
#include "tests/support/stage.h"

#define SLOTS 16
#define POINTS (2 * STAGE_STEPS) /* in a round, which is each stage's steps in turn */

static const char *const names[] = {"answerer", "asker"};
static const char *const queues[] = {"line", "back"}; /* on which each stage receives */

struct pair {
    struct daemon *daemon;
    struct stage stages[2];
    size_t in_flight;
    unsigned point; /* of the next step */
};

static struct stage *next_stage(struct pair *pair)
{
    return &pair->stages[pair->point / STAGE_STEPS];
}

static void *advance(void *argument)
{
    struct pair *pair = argument;
    stage_step(next_stage(pair), pair->point % STAGE_STEPS);
    pair->point = (pair->point + 1) % POINTS;
    return NULL;
}

static void advance_to(struct pair *pair, unsigned point)
{
    while (pair->point != point)
        advance(pair);
}

static void go_round(struct pair *pair, unsigned rounds)
{
    for (unsigned steps = rounds * POINTS; steps; steps--)
        advance(pair);
}

static bool is_on_circuit(const struct pair *pair)
{
    return circuit_goes_both_ways() && cache_count(pair->stages->user) == pair->in_flight;
}

/* Returns with every slot in a two-way circuit, and the step at `point` next. */
static void run_until_circuit(struct pair *pair, unsigned point)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    advance_to(pair, point);
    do {
        if (now_ms() > deadline)
            FAIL("the queues never got a two-way circuit");
        for (unsigned steps = 700 * POINTS; steps; steps--) {
            if (pair->point % STAGE_STEPS == STAGE_RELEASE)
                stage_refuse_one_way(next_stage(pair));
            advance(pair);
        }
    } while (!is_on_circuit(pair));
}

static struct pair pair_open(struct daemon *daemon, size_t in_flight)
{
    struct pair pair = {daemon, .in_flight = in_flight};
    for (size_t i = 0; i < 2; i++)
        pair.stages[i] = stage_open(frames_open(daemon, names[i]), queues[i], queues[!i]);
    stage_repeat(&pair.stages[1], STAGE_ACQUIRE, STAGE_SEND, in_flight);
    return pair;
}

static struct pair pair_start(size_t in_flight)
{
    struct pair pair = pair_open(frames_start("direct", SLOTS, ""), in_flight);
    cache_await_first_sweep(pair.stages->user);
    run_until_circuit(&pair, 0);
    return pair;
}

static void pair_close(struct pair *pair)
{
    advance_to(pair, 0);
    stage_repeat(pair->stages, STAGE_RECEIVE, STAGE_RELEASE, pair->in_flight);
    for (size_t i = 0; i < 2; i++) {
        assert_error(stage_call(&pair->stages[i], STAGE_RECEIVE), POOLD_E_TIMEOUT);
        poold_disconnect(pair->stages[i].user.client);
    }
    AWAIT(value_length(report(pair->daemon, "channels", NULL), "channels") == 0);
}

static void pair_finish(struct pair *pair)
{
    pair_close(pair);
    finish_all_free(pair->daemon, NULL);
}

static void assert_queues_counted(const struct pair *pair)
{
    json_t *channels = value_array(report(pair->daemon, "channels", NULL), "channels");
    for (size_t i = 0; i < 2; i++) {
        json_t *queue = value_only(value_select(channels, "name", queues[i]));
        assert_int_at(queue, "sent", pair->stages[!i].sent);
        assert_int_at(queue, "received", pair->stages[i].received);
        assert_int_at(queue, "queued", pair->stages[!i].sent - pair->stages[i].received);
    }
}

static void it_needs_no_more_slots_and_no_barrier_and_keeps_every_count(void **in_flight)
{
    struct pair pair = pair_start(strtoul(*in_flight, NULL, 10));
    struct stage *stages = pair.stages;
    uint64_t barriers = cache_barriers(stages->user);
    go_round(&pair, 70000); /* more than the shortest count holds */
    assert_true(is_on_circuit(&pair));
    assert_int_equal(cache_barriers(stages->user), barriers);
    assert_queues_counted(&pair);
    assert_int_equal(frames_stat(pair.daemon, "acquires"), stages[0].sent + stages[1].sent);
    assert_int_equal(frames_stat(pair.daemon, "peak"), pair.in_flight);

    for (unsigned i = 0; i < 2; i++) {
        poold_message message;
        run_until_circuit(&pair, i * STAGE_STEPS);
        assert_ok(poold_recv_message(stages[i].in, &message, 0));
        assert_int_equal(number_read(&message.slot), stages[i].received);
        assert_int_equal(message.sequence, ++stages[i].received);
        stages[i].slot = message.slot;
        pair.point++;
    }
    pair_finish(&pair);
}

/* The pattern's period shares no factor with the number of entries, so each entry has a tag in one
 * lap, and none in another. */
static poold_slot message_of(uint64_t number)
{
    return (poold_slot){.size = number % (FRAME_SIZE + 1), .tag = number % 7 < 3 ? ~number : 0};
}

static void send_run(struct stage *stage, size_t count)
{
    poold_slot slots[SLOTS];
    assert_ok(poold_acquire_many(stage->user.pool, slots, count, 0));
    for (size_t i = 0; i < count; i++, stage->sent++) {
        slots[i].size = message_of(stage->sent).size;
        slots[i].tag = message_of(stage->sent).tag;
        *(uint64_t *)slots[i].data = stage->sent;
    }
    if (count == 1 && !slots->tag)
        assert_ok(poold_send(stage->out, slots->handle, slots->size, 0));
    else
        assert_ok(poold_send_many(stage->out, slots, count, 0, NULL));
}

static void receive_run(struct stage *stage, size_t count)
{
    poold_slot slots[SLOTS];
    size_t got = count;
    if (count == 1)
        assert_ok(poold_recv(stage->in, slots, 0));
    else
        assert_ok(poold_recv_many(stage->in, slots, SLOTS, 0, &got));
    assert_int_equal(got, count);
    for (size_t i = 0; i < count; i++, stage->received++) {
        assert_int_equal(*(const uint64_t *)slots[i].data, stage->received);
        assert_int_equal(slots[i].size, message_of(stage->received).size);
        assert_int_equal(slots[i].tag, message_of(stage->received).tag);
    }
    assert_ok(poold_release_many(stage->user.client, slots, count));
}

static void pass_runs(struct stage *stages, unsigned rounds)
{
    for (unsigned turn = 0; turn < 2 * rounds; turn++) {
        send_run(&stages[!(turn % 2)], 1 + turn / 2 % 5);
        receive_run(&stages[turn % 2], 1 + turn / 2 % 5);
    }
}

static void runs_keep_their_order_lengths_and_tags(void **state)
{
    (void)state;
    struct pair pair = pair_open(frames_start("direct", SLOTS, ""), 0);
    struct stage *stages = pair.stages;
    pass_runs(stages, 20); /* a site's first call is a slow one */
    for (size_t i = 0; i < 2; i++) {
        stage_repeat(&stages[1], STAGE_ACQUIRE, STAGE_SEND, pair.in_flight = 5);
        cache_await_first_sweep(stages->user);
        run_until_circuit(&pair, 0);
        stage_pass_on(&stages[0], pair.in_flight);
        stage_repeat(&stages[1], STAGE_RECEIVE, STAGE_RELEASE, pair.in_flight);
        pass_runs(stages, 1000);
        if (i == 0) {
            send_run(&stages[1], 5);
            receive_run(&stages[0], 5);
        }
        send_run(&stages[i], 5);
        assert_true(is_on_circuit(&pair));
        assert_queues_counted(&pair); /* so these come by the ring */
        receive_run(&stages[!i], 5);
    }
    pair.in_flight = 0;
    pair_finish(&pair);
}

static void be_refused(struct child *parent, void *argument)
{
    (void)parent;
    struct pair *pair = argument;
    assert_error(stage_call(next_stage(pair), pair->point % STAGE_STEPS), POOLD_E_FORKED);
}

static void take_the_idle(const struct pair *pair)
{
    struct user other = frames_open(pair->daemon, "other");
    poold_slot slots[SLOTS];
    size_t idle = SLOTS - pair->in_flight + (pair->point % STAGE_STEPS == STAGE_ACQUIRE);
    assert_ok(poold_acquire_many(other.pool, slots, idle, 0));
    assert_none_free(other);
    assert_ok(poold_release_many(other.client, slots, idle));
    poold_disconnect(other.client);
}

static void disturb(struct pair *pair, const char *how)
{
    size_t way = strstr(how, "back") != NULL;
    struct stage *receiver = &pair->stages[way], *sender = &pair->stages[!way];
    pthread_t thread;
    if (strstr(how, "a check")) {
        assert_ledgers_sound(pair->daemon);
    } else if (strstr(how, "a restart")) {
        daemon_restart(pair->daemon, SIGKILL);
    } else if (strstr(how, "the config key")) {
        assert_ok(poold_set(sender->user.client, "frames", "thread_caches", "no"));
        assert_int_equal(cache_count(sender->user), 0);
        assert_ok(poold_set(sender->user.client, "frames", "thread_caches", "yes"));
    } else if (strstr(how, "a fork")) {
        child_join(child_start(be_refused, pair));
    } else if (strstr(how, "another thread")) {
        require(pthread_create(&thread, NULL, advance, pair) == 0);
        pthread_join(thread, NULL);
    } else if (strstr(how, "another sender")) {
        poold_channel_close(stage_open_queue(receiver->user, queues[way], POOLD_SEND));
    } else if (strstr(how, "closing the sender")) {
        poold_channel_close(sender->out);
        sender->out = stage_open_queue(sender->user, queues[way], POOLD_SEND);
    } else if (strstr(how, "closing the receiver")) {
        poold_channel_close(receiver->in);
        receiver->in = stage_open_queue(receiver->user, queues[way], POOLD_RECV);
    } else if (strstr(how, "a descriptor")) {
        assert_int_equal(is_readable(poold_channel_fd(receiver->in)),
                         sender->sent > receiver->received);
    } else {
        take_the_idle(pair);
    }
}

static void assert_states(struct pair *pair)
{
    enum stage_step next = pair->point % STAGE_STEPS;
    bool holds = next == STAGE_RELEASE || next == STAGE_SEND;
    json_t *stats = report_pool(pair->daemon, "frames");
    assert_int_equal(json_integer_value(value_find(stats, "states.held")), holds);
    assert_int_at(stats, "in_use", pair->in_flight - (next == STAGE_ACQUIRE));
    assert_queues_counted(pair);
    if (holds)
        assert_actor(report_inspect(pair->daemon, next_stage(pair)->slot.handle),
                     next == STAGE_RELEASE ? "received" : "acquired",
                     names[pair->point / STAGE_STEPS], stage_site(next - 1));
}

/* Each point has new clients, since every loss of a circuit makes the next one harder to earn. With
 * several slots, a report comes first; a lone slot's stages find the closed gate for themselves. */
static void every_slot_keeps_its_state_wherever_it_ends(void **how)
{
    struct daemon *daemon = daemon_start_supervised("%s", frames_config("direct", SLOTS, ""));
    for (unsigned trial = 0; trial < 3 * POINTS; trial++) {
        bool has_report = trial >= POINTS;
        struct pair pair = pair_open(daemon, trial < 2 * POINTS ? 1 : 3);
        run_until_circuit(&pair, trial % POINTS);
        disturb(&pair, *how);
        if (has_report)
            assert_states(&pair);
        go_round(&pair, 4);
        assert_states(&pair);
        pair_close(&pair);
    }
    for (const char *const *event = WORDS("double_release", "stale_release", "leak"); *event;
         event++)
        assert_int_equal(report_count(daemon, *event), 0);
    finish_all_free(daemon, NULL);
}

static void an_idle_slot_on_either_way_comes_before_an_unused_one(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 2; i++) {
        struct pair pair = pair_start(1); /* a new one, so that the same stage is the opener */
        struct user other = frames_open(pair.daemon, "other");
        run_until_circuit(&pair, i * STAGE_STEPS + STAGE_ACQUIRE);
        frames_cycle(other);
        assert_int_equal(frames_stat(pair.daemon, "peak"), 1);
        poold_disconnect(other.client);
        pair_finish(&pair);
    }
}

/* Each point comes more often than the pool has circuits. A new sender forgets its losses. */
static void both_stages_give_it_back_whichever_step_finds_it_ended(void **state)
{
    (void)state;
    struct pair pair = pair_start(1);
    for (unsigned trial = 0; trial < 9 * POINTS; trial++) {
        run_until_circuit(&pair, trial % POINTS);
        disturb(&pair, "closing the sender out");
        disturb(&pair, "closing the sender back");
    }
    pair_finish(&pair);
}

static void a_stage_that_goes_to_sleep_ends_it(void **state)
{
    (void)state;
    struct pair pair = pair_start(1);
    for (unsigned i = 0; i < 2; i++) {
        run_until_circuit(&pair, i * STAGE_STEPS);
        assert_error(poold_recv(pair.stages[!i].in, &(poold_slot){0}, 1), POOLD_E_TIMEOUT);
        assert_int_equal(cache_count(pair.stages->user), 0);
        go_round(&pair, 2);
    }
    pair_finish(&pair);
}

static void a_received_slot_can_go_back_as_it_is(void **state)
{
    (void)state;
    struct pair pair = pair_start(1);
    for (unsigned i = 0; i < 2; i++) {
        struct stage *stage = &pair.stages[i];
        run_until_circuit(&pair, i * STAGE_STEPS + STAGE_RELEASE);
        number_write(&stage->slot, stage->sent);
        pair.point = i * STAGE_STEPS + STAGE_SEND;
        go_round(&pair, 2);
        assert_states(&pair);
    }
    pair_finish(&pair);
}

static json_t *last_event(const struct pair *pair, const char *kind, const char *client)
{
    return value_only(value_select(report_events(pair->daemon, kind), "client", client));
}

static void misuse_is_reported_with_its_lines(void **state)
{
    (void)state;
    struct pair pair = pair_start(1);
    for (unsigned i = 0; i < 2; i++) {
        struct stage *stage = &pair.stages[i], copy;
        run_until_circuit(&pair, i * STAGE_STEPS + STAGE_ACQUIRE);
        assert_error(stage_call(stage, STAGE_RELEASE), POOLD_E_DOUBLE_RELEASE);
        json_t *event = last_event(&pair, "double_release", names[i]);
        assert_actor(event, "acquired", names[!i], stage_site(STAGE_ACQUIRE));
        assert_actor(event, "sent", names[!i], stage_site(STAGE_SEND));
        assert_actor(event, "received", names[i], stage_site(STAGE_RECEIVE));
        assert_actor(event, "released", names[i], stage_site(STAGE_RELEASE));

        run_until_circuit(&pair, i * STAGE_STEPS + STAGE_ACQUIRE);
        copy = *stage;
        advance(&pair);
        assert_error(stage_call(&copy, STAGE_RELEASE), POOLD_E_STALE);
        event = last_event(&pair, "stale_release", names[i]);
        assert_actor(event, "released", names[i], stage_site(STAGE_RELEASE));
        assert_actor(event, "holder", names[i], stage_site(STAGE_ACQUIRE));

        run_until_circuit(&pair, i * STAGE_STEPS + STAGE_RELEASE);
        copy = pair.stages[!i];
        copy.slot = stage->slot;
        assert_error(stage_call(&copy, STAGE_RELEASE), POOLD_E_NOT_OWNER);
        event = last_event(&pair, "foreign_release", names[!i]);
        assert_actor(event, "holder", names[i], stage_site(STAGE_RECEIVE));
    }
    for (unsigned i = 0; i < 2; i++) {
        run_until_circuit(&pair, !i * STAGE_STEPS);
        assert_error(stage_call(&pair.stages[i], STAGE_SEND), POOLD_E_DOUBLE_RELEASE);
        run_until_circuit(&pair, i * STAGE_STEPS + STAGE_ACQUIRE);
        assert_error(stage_call(&pair.stages[i], STAGE_SEND), POOLD_E_DOUBLE_RELEASE);
    }
    pair_finish(&pair);
}

static void run_and_linger(struct child *parent, void *argument)
{
    const struct pair *wanted = argument;
    struct pair pair = pair_open(wanted->daemon, 1);
    run_until_circuit(&pair, wanted->point);
    child_post(parent, 0);
    child_linger();
}

static void a_leak_names_the_stage_that_had_the_slot(void **state)
{
    (void)state;
    struct pair pair = pair_start(1);
    pair_close(&pair);
    for (size_t leaks = 0; leaks < POINTS / 2; leaks++) {
        pair.point = 2 * (unsigned)leaks + 1; /* after a receive, or an acquire */
        struct child *child = child_start(run_and_linger, &pair);
        child_take(child);
        child_kill(child);
        AWAIT(value_length(report(pair.daemon, "clients", NULL), "clients") == 0);
        json_t *events = report_events(pair.daemon, "leak");
        assert_int_equal(total_count(events), leaks + 1);
        assert_actor(json_array_get(events, leaks), "", names[pair.point / STAGE_STEPS],
                     stage_site(pair.point % STAGE_STEPS - 1));
    }
    assert_frames_drain(pair.daemon, SLOTS);
    daemon_stop(pair.daemon);
}

/* To itself, each stage here looks like one of a pair, and so tries a two-way circuit. */
static void other_shapes_work_and_soon_stop_trying(void **shape)
{
    enum {
        ROUNDS = 1 << 18,
        DOUBLINGS = 8 /* of the run that earns a circuit, in that many */
    };
    bool is_ring = strcmp(*shape, "a ring of three") == 0;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct stage first = stage_open(frames_open(daemon, "first"), "back", "line");
    struct stage middle = stage_open(frames_open(daemon, "middle"), "line", "on");
    struct stage last = stage_open(frames_open(daemon, "last"), "on", "back");
    uint32_t began = cache_tick(first.user);
    for (int round = 0; round < ROUNDS; round++) {
        stage_repeat(&first, STAGE_ACQUIRE, STAGE_SEND, 1);
        stage_pass_on(&middle, 1);
        stage_repeat(&last, STAGE_RECEIVE, is_ring ? STAGE_SEND : STAGE_RELEASE, 1);
        stage_repeat(&first, STAGE_RECEIVE, STAGE_RELEASE, is_ring);
    }
    /* Each tick undoes a doubling. A try costs a barrier, and there are at most three queues. */
    uint64_t tries = 3 * (DOUBLINGS + 1 + (uint64_t)(cache_tick(first.user) - began));
    assert_in_range(cache_barriers(first.user), 1, 2 * tries);
    assert_int_equal(frames_stat(daemon, "peak"), 1);
    assert_int_equal(frames_stat(daemon, "acquires"), first.sent + middle.sent + last.sent);
    poold_disconnect(first.user.client);
    poold_disconnect(middle.user.client);
    finish_all_free(daemon, last.user.client);
}

#define ENDED_BY(how) TEST_WITH(every_slot_keeps_its_state_wherever_it_ends, how)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(it_needs_no_more_slots_and_no_barrier_and_keeps_every_count, "1"),
        TEST_WITH(it_needs_no_more_slots_and_no_barrier_and_keeps_every_count, "7"),
        TEST(runs_keep_their_order_lengths_and_tags),
        ENDED_BY("a check"),
        ENDED_BY("a restart"),
        ENDED_BY("the config key"),
        ENDED_BY("a fork"),
        ENDED_BY("another thread"),
        ENDED_BY("another sender out"),
        ENDED_BY("another sender back"),
        ENDED_BY("closing the sender out"),
        ENDED_BY("closing the sender back"),
        ENDED_BY("closing the receiver out"),
        ENDED_BY("closing the receiver back"),
        ENDED_BY("a descriptor out"),
        ENDED_BY("a descriptor back"),
        ENDED_BY("a client that needs the idle"),
        TEST(an_idle_slot_on_either_way_comes_before_an_unused_one),
        TEST(both_stages_give_it_back_whichever_step_finds_it_ended),
        TEST(a_stage_that_goes_to_sleep_ends_it),
        TEST(a_received_slot_can_go_back_as_it_is),
        TEST(misuse_is_reported_with_its_lines),
        TEST(a_leak_names_the_stage_that_had_the_slot),
        TEST_WITH(other_shapes_work_and_soon_stop_trying, "a pipeline"),
        TEST_WITH(other_shapes_work_and_soon_stop_trying, "a ring of three"),
    };
    return RUN_TESTS(tests, argc, argv);
}
