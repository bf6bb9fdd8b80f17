/* The daemon is killed at each write and system call with which it evicts a thread cache or ends a
 * circuit: see daemon_harness.h. */
#include "tests/crash/support/daemon_harness.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/circuit_helpers.h"
#include "tests/support/stage.h"

#define BATCH 4
#define ROUNDS 8192 /* the reports must have the same counts in every run */

static struct test_client *const subject = &fixture.subject, *const peer = &fixture.peer;
static poold_channel *sender, *receiver;
static uint64_t sent, received;
static struct stage asker, answerer;

static struct user subject_user(void)
{
    return (struct user){subject->client, subject->frames};
}

static void release(struct test_client *user, size_t count)
{
    assert_ok(poold_release_many(user->client, client_give_up(user, count), count));
}

/* The cache has every slot but the peer's: a batch, and three single ones. */
static void fill_cache(void)
{
    cache_await_first_sweep(subject_user());
    for (int round = 0; round < 2 * ROUNDS; round++) {
        size_t count = round < ROUNDS ? SCENARIO_SLOTS - 1 : BATCH;
        client_acquire(subject, count);
        for (; count > BATCH; count--)
            release(subject, 1);
        release(subject, count);
    }
    assert_int_equal(cache_count(subject_user()), SCENARIO_SLOTS - 1);
    assert_int_equal(cache_batch_idle(subject_user()), BATCH);
}

static void hold_from_cache(void)
{
    fill_cache();
    client_acquire(subject, 2);
    assert_int_equal(cache_batch_idle(subject_user()), BATCH);
}

static void hold_batch(void)
{
    fill_cache();
    client_acquire(subject, BATCH);
    assert_int_equal(cache_batch_held(subject_user()), BATCH);
}

static void send_new(size_t count)
{
    client_acquire(subject, count);
    poold_slot *slots = client_give_up(subject, count);
    for (size_t i = 0; i < count; i++)
        slots[i].tag = sent++;
    assert_ok(poold_send_many(sender, slots, count, 0, NULL));
}

static void receive(size_t count)
{
    size_t got = 0;
    poold_slot *slots = client_next_slot(peer);
    assert_ok(poold_recv_many(receiver, slots, count, 0, &got));
    assert_int_equal(got, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(slots[i].tag, received++);
    client_accept(peer, count);
}

/* Leaves a slot with each end, three queued, and one idle. */
static void fill_circuit(void)
{
    sent = received = 0;
    poold_channel_options how = {.size = sizeof how, .depth = BATCH + 2};
    assert_ok(poold_channel_open_with(peer->client, "line", POOLD_RECV, &how, &receiver));
    assert_ok(poold_channel_open_with(subject->client, "line", POOLD_SEND, &how, &sender));
    cache_await_first_sweep(subject_user());
    for (int round = 0; round < ROUNDS; round++) {
        send_new(BATCH + 2);
        receive(BATCH + 2);
        release(peer, BATCH + 2);
    }
    send_new(BATCH);
    receive(1);
    client_acquire(subject, 1);
    assert_true(*circuit_word("line"));
}

static void receive_the_rest(void)
{
    receive(BATCH - 1);
    assert_error(poold_recv(receiver, client_next_slot(peer), 0), POOLD_E_TIMEOUT);
    send_new(1);
    receive(1);
}

/* Leaves a slot queued each way, one with each end, and one idle. */
static void fill_both_ways(void)
{
    asker = stage_open(subject_user(), "back", "line");
    answerer = stage_open((struct user){peer->client, peer->frames}, "line", "back");
    cache_await_first_sweep(subject_user());
    stage_repeat(&asker, STAGE_ACQUIRE, STAGE_SEND, 5);
    for (int round = 0; round < ROUNDS; round++) {
        stage_pass_on(&answerer, 5);
        stage_pass_on(&asker, 5);
    }
    stage_pass_on(&answerer, 3);
    stage_step(&answerer, STAGE_RECEIVE);
    stage_repeat(&asker, STAGE_RECEIVE, STAGE_RELEASE, 2);
    stage_step(&asker, STAGE_ACQUIRE);
    assert_true(circuit_goes_both_ways());
}

static void finish_both_ways(void)
{
    stage_step(&asker, STAGE_SEND);
    stage_step(&answerer, STAGE_RELEASE);
    stage_repeat(&answerer, STAGE_RECEIVE, STAGE_RELEASE, 2);
    stage_repeat(&asker, STAGE_RECEIVE, STAGE_RELEASE, 1);
    assert_error(stage_call(&asker, STAGE_RECEIVE), POOLD_E_TIMEOUT);
    assert_error(stage_call(&answerer, STAGE_RECEIVE), POOLD_E_TIMEOUT);
}

static void close_way_back(void)
{
    poold_channel_close(answerer.out);
}

static void ask(const char *method)
{
    assert_ok(report_try(peer->client, method, NULL, &(json_t *){NULL}));
}

static void ask_for_stats(void)
{
    ask("stats");
}

static void ask_for_channels(void)
{
    ask("channels");
}

static void acquire_pending(void)
{
    poold_pending *pending = NULL;
    int error = 0;
    assert_ok(poold_acquire_start(peer->frames, 2, NULL, &pending));
    do
        await_readable(poold_pending_fd(pending));
    while ((error = poold_pending_finish(pending, client_next_slot(peer))) == POOLD_E_PENDING);
    assert_ok(error);
    client_mark(peer, 2);
}

static void turn_off(void)
{
    assert_ok(poold_set(peer->client, "frames", "thread_caches", "no"));
}

static void close_pool(void)
{
    assert_ok(poold_close(subject->frames));
}

static void close_sender(void)
{
    poold_channel_close(sender);
}

static void receive_the_last(void)
{
    receive(BATCH - 1);
}

static const struct scenario scenarios[] = {
    {"a report on a cache", hold_from_cache, ask_for_stats, .in_use = 2, .is_direct = true},
    {"a report on a batch", hold_batch, ask_for_stats, .in_use = BATCH, .is_direct = true},
    {"a grant from a cache", hold_from_cache, acquire_pending, .in_use = 4, .is_direct = true},
    {"closing with a cache", fill_cache, close_pool, .is_direct = true},
    {"turning circuits off", fill_circuit, turn_off, receive_the_rest, .in_use = BATCH + 1,
     .is_direct = true},
    {"a report on a circuit", fill_circuit, ask_for_channels, receive_the_rest, .in_use = BATCH + 1,
     .is_direct = true},
    {"closing a circuit's sender", fill_circuit, close_sender, receive_the_last,
     .in_use = BATCH + 1, .is_direct = true},
    {"a report on both ways", fill_both_ways, ask_for_channels, finish_both_ways, .in_use = 4,
     .is_direct = true, .event = "deep_channels"},
    {"closing the way back", fill_both_ways, close_way_back, finish_both_ways, .in_use = 4,
     .is_direct = true, .event = "deep_channels"},
};

int main(int argc, char **argv)
{
    return daemon_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
