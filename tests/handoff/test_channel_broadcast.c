/* Tests broadcasts, in which every subscriber gets each slot, and has a depth and a policy of its
 * own. */
#include <string.h>

#include "tests/support/channel_fixture.h"

static struct endpoint broadcaster(struct channel_fixture fixture)
{
    return sender_open(fixture, CHANNEL_OPTIONS(.mode = POOLD_BROADCAST));
}

static void every_subscriber_reads_the_same_bytes(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 1, "");
    struct endpoint sender = broadcaster(fixture), readers[3];
    poold_slot got[3], sent = frames_take(sender.user, 0);
    for (size_t i = 0; i < 3; i++)
        readers[i] = receiver_open(
            (struct channel_fixture){fixture.daemon, i == 2 ? "plain receiver" : ""}, NULL);
    number_write(&sent, 7);
    assert_ok(poold_send_slot(sender.channel, &sent, 0));
    for (size_t i = 0; i < 3; i++) {
        assert_ok(endpoint_recv(&readers[i], &got[i], 0));
        assert_int_equal(number_read(&got[i]), 7);
        assert_empty(&readers[i]);
    }
    memset(got[2].data, 'x', got[2].size); /* a copy would not show this */
    assert_int_equal(poold_is_shared(readers[0].user.client, got[0].handle), 1);
    endpoint_release(&readers[0], &got[0]);
    assert_error(poold_release(readers[0].user.client, got[0].handle), POOLD_E_DOUBLE_RELEASE);
    for (size_t i = 1; i < 3; i++) {
        assert_none_free(sender.user);
        assert_filled(&got[i], 'x');
        endpoint_release(&readers[i], &got[i]);
    }
    frames_cycle(sender.user);
    for (size_t i = 0; i < 3; i++)
        endpoint_close(&readers[i]);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_subscriber_gets_only_what_is_sent_after_it_came(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint sender = broadcaster(fixture);
    endpoint_send_run(&sender, 0, 20);
    assert_int_equal(frames_stat(fixture.daemon, "in_use"), 0);
    struct endpoint first = receiver_open(fixture, SUBSCRIBER(1, POOLD_FULL_DROP_OLDEST));
    endpoint_send_run(&sender, 20, 3);
    endpoint_close(&first);
    struct endpoint second = receiver_open(fixture, NULL);
    assert_empty(&second);
    endpoint_send_run(&sender, 23, 2);
    endpoint_expect_run(&second, 23, 2);
    assert_int_equal(endpoint_dropped(&second), 0);
    endpoint_close(&second);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_stalled_detector_pins_only_its_depth_while_a_recorder_gets_all(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 3, "");
    struct endpoint detector = receiver_open(fixture, SUBSCRIBER(2, POOLD_FULL_DROP_OLDEST));
    struct endpoint recorder = receiver_open(fixture, SUBSCRIBER(8, POOLD_FULL_WAIT));
    struct endpoint sender = broadcaster(fixture);
    for (uint64_t number = 0; number < 2100; number++) {
        endpoint_send_run(&sender, number, 1);
        endpoint_expect_run(&recorder, number, 1);
    }
    assert_int_equal(frames_stat(fixture.daemon, "in_use"), 2);
    json_t *channel = channel_report(fixture);
    assert_int_at(channel, "sent", 2100);
    assert_int_at(channel, "received", 2100);
    assert_int_at(channel, "receivers.0.lag", 2);
    assert_int_at(channel, "receivers.0.dropped", 2098);
    assert_text_at(channel, "receivers.0.when_full", "drop_oldest");
    assert_int_at(channel, "receivers.1.lag", 0);
    assert_int_at(channel, "receivers.1.depth", 8);
    endpoint_expect_run(&detector, 2098, 2);
    assert_int_equal(endpoint_dropped(&detector), 2098);
    assert_int_equal(endpoint_dropped(&recorder), 0);
    endpoint_close(&detector);
    endpoint_close(&recorder);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_refused_slot_reaches_nobody_and_drops_nothing(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = broadcaster(fixture);
    struct endpoint dropping = receiver_open(fixture, SUBSCRIBER(2, POOLD_FULL_DROP_OLDEST));
    struct endpoint waiting = receiver_open(fixture, SUBSCRIBER(2, POOLD_FULL_WAIT));
    struct endpoint failing = receiver_open(fixture, SUBSCRIBER(2, POOLD_FULL_FAIL));
    endpoint_send_run(&sender, 0, 2);
    assert_error(endpoint_send(&sender, 9, -1), POOLD_E_FULL);
    endpoint_expect_run(&failing, 0, 2);
    assert_error(endpoint_send(&sender, 9, 1), POOLD_E_TIMEOUT);
    assert_empty(&failing);
    endpoint_expect_run(&dropping, 0, 2);
    endpoint_close(&waiting);
    endpoint_send_run(&sender, 2, 1);
    endpoint_expect_run(&dropping, 2, 1);
    endpoint_expect_run(&failing, 2, 1);
    assert_int_equal(channel_stat(fixture, "dropped"), 0);
    assert_int_equal(channel_stat(fixture, "purged"), 2);
    endpoint_close(&dropping);
    endpoint_close(&failing);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void hold_one_and_stall(struct child *parent, void *fixture)
{
    poold_slot slot;
    struct endpoint end =
        receiver_open(*(struct channel_fixture *)fixture, SUBSCRIBER(2, POOLD_FULL_WAIT));
    child_post(parent, 0);
    assert_ok(endpoint_recv(&end, &slot, AWAIT_MS));
    child_linger();
}

static void a_dead_subscribers_share_is_released(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint sender = broadcaster(fixture), survivor = receiver_open(fixture, NULL);
    struct child *stalled = child_start(hold_one_and_stall, &fixture);
    child_take(stalled);
    for (uint64_t number = 0; number < 3; number++)
        assert_ok(endpoint_send(&sender, number, AWAIT_MS));
    assert_error(endpoint_send(&sender, 3, 0), POOLD_E_TIMEOUT);
    endpoint_expect_run(&survivor, 0, 2);
    child_kill(stalled);
    assert_ok(endpoint_send(&sender, 3, AWAIT_MS));
    AWAIT(frames_stat(fixture.daemon, "in_use") == 2);
    endpoint_expect_run(&survivor, 2, 2);
    AWAIT(report_count(fixture.daemon, "leak") == 1);
    assert_text_at(value_only(report_events(fixture.daemon, "leak")), "client", "receiver");
    endpoint_close(&survivor);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_reader_passes_a_shared_slot_on(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, 1, "[channel onward]\nmode = broadcast\n[channel last]");
    struct endpoint sender = broadcaster(fixture), relay = receiver_open(fixture, NULL);
    poold_slot slot;
    endpoint_send_run(&sender, 5, 1);
    assert_ok(endpoint_recv(&relay, &slot, 0));
    for (size_t hop = 0; hop < 2; hop++) {
        poold_channel *out = NULL, *in = NULL;
        const char *name = hop ? "last" : "onward";
        assert_ok(poold_channel_open(relay.user.client, name, POOLD_SEND, &out));
        assert_ok(poold_channel_open(relay.user.client, name, POOLD_RECV, &in));
        assert_ok(poold_send(out, slot.handle, slot.size, 0));
        assert_true(poold_resolve(relay.user.client, slot.handle, &(poold_slot){0}) < 0);
        assert_none_free(sender.user);
        assert_ledgers_sound(fixture.daemon);
        assert_ok(poold_recv(in, &slot, 0));
        assert_int_equal(number_read(&slot), 5);
        assert_int_equal(poold_is_shared(relay.user.client, slot.handle), 1);
    }
    endpoint_release(&relay, &slot);
    frames_cycle(sender.user);
    endpoint_close(&relay);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void sixty_four_subscribers_can_fall_behind_by_the_whole_pool(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 16, "");
    struct endpoint sender = broadcaster(fixture), readers[65];
    struct user user = frames_open(fixture.daemon, "readers");
    for (size_t i = 0; i < 65; i++) {
        readers[i] = (struct endpoint){.user = user};
        assert_error(poold_channel_open(user.client, "line", POOLD_RECV, &readers[i].channel),
                     i < 64 ? 0 : POOLD_E_LIMIT);
    }
    assert_contains(poold_last_error(), "64 subscribers");
    endpoint_send_run(&sender, 0, 16);
    assert_int_equal(channel_stat(fixture, "queued"), 64 * 16);
    for (size_t i = 0; i < 64; i++)
        endpoint_expect_run(&readers[i], 0, 16);
    poold_disconnect(user.client);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void depths_that_could_swallow_the_pool_are_warned_of_once(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = broadcaster(fixture);
    struct endpoint first = receiver_open(fixture, SUBSCRIBER(7, POOLD_FULL_WAIT));
    struct endpoint lossy = receiver_open(fixture, SUBSCRIBER(16, POOLD_FULL_DROP_OLDEST));
    endpoint_send_run(&sender, 0, 1);
    await_deadlines(fixture.daemon, 150);
    assert_int_equal(report_count(fixture.daemon, "deep_channels"), 0);
    struct endpoint second = receiver_open(fixture, SUBSCRIBER(2, POOLD_FULL_FAIL));
    AWAIT(report_count(fixture.daemon, "deep_channels") == 1);
    assert_int_equal(channel_stat(fixture, "pools.0.depths"), 9);
    endpoint_close(&second);
    second = receiver_open(fixture, SUBSCRIBER(2, POOLD_FULL_FAIL));
    endpoint_close(&lossy);
    endpoint_close(&sender);
    json_t *event = value_only(report_events(fixture.daemon, "deep_channels"));
    assert_text_at(event, "pool", "frames");
    assert_int_at(event, "depth", 9);
    assert_int_at(event, "max_slots", 8);
    assert_text_at(event, "channels.0", "line");
    endpoint_close(&first);
    endpoint_close(&second);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(every_subscriber_reads_the_same_bytes),
        TEST_ALL_ROUTES(a_subscriber_gets_only_what_is_sent_after_it_came),
        TEST_ALL_ROUTES(a_stalled_detector_pins_only_its_depth_while_a_recorder_gets_all),
        TEST_ALL_ROUTES(a_refused_slot_reaches_nobody_and_drops_nothing),
        TEST_ALL_ROUTES(a_dead_subscribers_share_is_released),
        TEST_BOTH_MODES(a_reader_passes_a_shared_slot_on),
        TEST_BOTH_MODES(sixty_four_subscribers_can_fall_behind_by_the_whole_pool),
        TEST_BOTH_MODES(depths_that_could_swallow_the_pool_are_warned_of_once),
    };
    return RUN_TESTS(tests, argc, argv);
}
