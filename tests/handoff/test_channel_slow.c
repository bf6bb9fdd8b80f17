/* A slow subscriber harms only itself: what is queued for a lossy one gives way to an acquire, and
 * max_held caps what one keeps. */
#include "tests/support/channel_fixture.h"

#define SLOTS 16

static void a_stalled_lossy_subscriber_never_stops_the_producer(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, SLOTS, "");
    struct endpoint stalled = receiver_open(fixture, SUBSCRIBER(0, POOLD_FULL_DROP_OLDEST));
    struct endpoint healthy = receiver_open(fixture, SUBSCRIBER(0, POOLD_FULL_DROP_OLDEST));
    struct endpoint sender = sender_open(fixture, NULL);
    for (uint64_t number = 0; number < 100; number++) {
        endpoint_send_run(&sender, number, 1);
        endpoint_expect_run(&healthy, number, 1);
    }
    endpoint_expect_run(&stalled, 100 - SLOTS, SLOTS);
    assert_int_equal(endpoint_dropped(&stalled), 100 - SLOTS);
    assert_int_equal(endpoint_dropped(&healthy), 0);
    assert_int_equal(report_count(fixture.daemon, "exhausted"), 0);
    endpoint_close(&sender);
    endpoint_close(&stalled);
    endpoint_close(&healthy);
    channel_fixture_finish(fixture);
}

static void every_kind_of_acquire_by_anyone_drops_the_oldest(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, SLOTS, "");
    struct endpoint stalled = receiver_open(fixture, SUBSCRIBER(0, POOLD_FULL_DROP_OLDEST));
    struct endpoint sender = sender_open(fixture, NULL);
    struct user stranger = frames_open(fixture.daemon, "stranger");
    poold_slot slots[5];
    endpoint_send_run(&sender, 0, SLOTS);
    assert_ok(poold_acquire(stranger.pool, &slots[0], 0));
    assert_ok(poold_try_acquire(sender.user.pool, &slots[1]));
    assert_ok(poold_acquire_many(sender.user.pool, &slots[2], 3, 0));
    endpoint_expect_run(&stalled, 5, SLOTS - 5);
    assert_ok(poold_release_many(sender.user.client, &slots[1], 4));
    assert_ok(poold_release(stranger.client, slots[0].handle));
    poold_disconnect(stranger.client);
    endpoint_close(&sender);
    endpoint_close(&stalled);
    channel_fixture_finish(fixture);
}

static void nothing_is_dropped_that_could_not_free_a_slot(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 1, "");
    struct endpoint lossless = receiver_open(fixture, SUBSCRIBER(0, POOLD_FULL_WAIT));
    struct endpoint lossy = receiver_open(fixture, SUBSCRIBER(0, POOLD_FULL_DROP_OLDEST));
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 1);
    assert_none_free(sender.user);
    endpoint_expect_run(&lossy, 0, 1);
    endpoint_expect_run(&lossless, 0, 1);
    endpoint_close(&sender);
    endpoint_close(&lossy);
    endpoint_close(&lossless);
    channel_fixture_finish(fixture);
}

static void a_pool_grows_before_anything_is_dropped(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 2, "max_slots = 8");
    struct endpoint stalled = receiver_open(fixture, SUBSCRIBER(0, POOLD_FULL_DROP_OLDEST));
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 10);
    endpoint_expect_run(&stalled, 2, 8);
    endpoint_close(&sender);
    endpoint_close(&stalled);
    channel_fixture_finish(fixture);
}

static void a_subscriber_at_its_cap_is_told_and_nobody_else_notices(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, 8, "[channel line]\nmode = broadcast\nmax_held = 2");
    struct endpoint hoarder = receiver_open(fixture, NULL), healthy = receiver_open(fixture, NULL);
    struct endpoint sender = sender_open(fixture, NULL);
    poold_slot held[2];
    endpoint_send_run(&sender, 0, 3);
    endpoint_expect_run(&healthy, 0, 3);
    assert_ok(endpoint_recv(&hoarder, &held[0], 0));
    assert_ok(endpoint_recv(&hoarder, &held[1], 0));
    assert_error(endpoint_recv(&hoarder, &(poold_slot){0}, -1), POOLD_E_QUOTA);
    assert_bool_at(channel_report(fixture), "receivers.0.at_cap", true);
    assert_bool_at(channel_report(fixture), "receivers.1.at_cap", false);
    for (uint64_t number = 3; number < 50; number++) {
        endpoint_send_run(&sender, number, 1);
        endpoint_expect_run(&healthy, number, 1);
    }
    assert_int_equal(number_read(&held[0]), 0);
    endpoint_release(&hoarder, &held[0]);
    endpoint_expect_run(&hoarder, 44, 6);
    assert_bool_at(channel_report(fixture), "receivers.0.at_cap", false);
    endpoint_release(&hoarder, &held[1]);
    endpoint_close(&sender);
    endpoint_close(&hoarder);
    endpoint_close(&healthy);
    channel_fixture_finish(fixture);
}

static void a_batch_stops_at_the_subscribers_own_cap(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint capped = receiver_open(fixture, CHANNEL_OPTIONS(.max_held = 3));
    struct endpoint sender = sender_open(fixture, NULL);
    poold_slot slots[8];
    size_t count = 0;
    endpoint_send_run(&sender, 0, 5);
    assert_ok(poold_recv_many(capped.channel, slots, 8, 0, &count));
    assert_int_equal(count, 3);
    assert_error(poold_recv_many(capped.channel, slots + 3, 5, 0, &count), POOLD_E_QUOTA);
    assert_contains(poold_last_error(), "max_held of 3");
    assert_ok(poold_release_many(capped.user.client, slots, 3));
    endpoint_expect_run(&capped, 3, 2);
    endpoint_close(&sender);
    endpoint_close(&capped);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_ALL_ROUTES(a_stalled_lossy_subscriber_never_stops_the_producer),
        TEST_BOTH_MODES(every_kind_of_acquire_by_anyone_drops_the_oldest),
        TEST_BOTH_MODES(nothing_is_dropped_that_could_not_free_a_slot),
        TEST_BOTH_MODES(a_pool_grows_before_anything_is_dropped),
        TEST_ALL_ROUTES(a_subscriber_at_its_cap_is_told_and_nobody_else_notices),
        TEST_BOTH_MODES(a_batch_stops_at_the_subscribers_own_cap),
    };
    return RUN_TESTS(tests, argc, argv);
}
