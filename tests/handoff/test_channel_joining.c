/* Coming to a channel: in any order, late, with a type, and being counted there. */
#include <signal.h>

#include "tests/support/channel_fixture.h"

#define HISTORY(length) "[channel line]\nmode = broadcast\nhistory = " #length "\n"
#define BROADCAST CHANNEL_OPTIONS(.mode = POOLD_BROADCAST)

static void subscribers_that_state_no_mode_may_start_first(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint first = receiver_open(fixture, NULL);
    struct endpoint second = receiver_open(fixture, CHANNEL_OPTIONS(.depth = 3));
    assert_empty(&first);
    struct endpoint sender = sender_open(fixture, SUBSCRIBER(2, POOLD_FULL_DROP_OLDEST));
    endpoint_send_run(&sender, 0, 4);
    endpoint_expect_run(&first, 2, 2);
    endpoint_expect_run(&second, 1, 3);
    assert_text_at(channel_report(fixture), "mode", "broadcast");
    endpoint_close(&sender);
    endpoint_close(&first);
    endpoint_close(&second);
    channel_fixture_finish(fixture);
}

static void a_sender_that_states_no_mode_may_start_first(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 2);
    struct endpoint first = receiver_open(fixture, BROADCAST),
                    second = receiver_open(fixture, NULL);
    endpoint_send_run(&sender, 2, 2);
    endpoint_expect_run(&first, 0, 4);
    endpoint_expect_run(&second, 2, 2);
    endpoint_close(&sender);
    endpoint_close(&first);
    endpoint_close(&second);
    channel_fixture_finish(fixture);
}

static void a_queue_that_has_been_received_from_stays_one(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = sender_open(fixture, NULL), worker = receiver_open(fixture, NULL);
    struct user late = frames_open(fixture.daemon, "late");
    poold_channel *channel = NULL;
    endpoint_send_run(&sender, 0, 1);
    endpoint_expect_run(&worker, 0, 1);
    assert_error(poold_channel_open_with(late.client, "line", POOLD_RECV, BROADCAST, &channel),
                 POOLD_E_CONFLICT);
    poold_disconnect(late.client);
    endpoint_close(&sender);
    endpoint_close(&worker);
    channel_fixture_finish(fixture);
}

static void a_sender_may_decide_once_nothing_can_be_on_its_way(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint first = sender_open(fixture, NULL);
    poold_client *late = daemon_connect(fixture.daemon, "late");
    poold_channel *channel = NULL;
    endpoint_send_run(&first, 0, 1);
    channel_purge(fixture);
    assert_error(poold_channel_open_with(late, "line", POOLD_SEND, BROADCAST, &channel),
                 POOLD_E_CONFLICT);
    endpoint_close(&first);
    AWAIT(poold_channel_open_with(late, "line", POOLD_SEND, BROADCAST, &channel) == 0);
    poold_disconnect(late);
    channel_fixture_finish(fixture);
}

static void receive_one(struct child *parent, void *fixture)
{
    struct endpoint receiver = receiver_open(*(struct channel_fixture *)fixture, NULL);
    poold_slot slot = {0};
    child_post(parent, 0);
    assert_ok(endpoint_recv(&receiver, &slot, AWAIT_MS));
    child_post(parent, number_read(&slot));
    endpoint_release(&receiver, &slot);
    endpoint_close(&receiver);
}

static void a_waiting_receiver_follows_the_change_of_mode(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct child *waiter = child_start(receive_one, &fixture);
    child_take(waiter);
    struct endpoint polling = receiver_open(fixture, NULL);
    int fd = polling.channel ? poold_channel_fd(polling.channel) : -1;
    struct endpoint sender = sender_open(fixture, BROADCAST);
    assert_empty(&polling);
    endpoint_send_run(&sender, 7, 1);
    assert_int_equal(child_take(waiter), 7);
    if (polling.channel)
        await_readable(fd);
    endpoint_expect_run(&polling, 7, 1);
    child_join(waiter);
    endpoint_close(&sender);
    endpoint_close(&polling);
    channel_fixture_finish(fixture);
}

static void another_type_is_refused_and_both_are_named(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 2, "");
    poold_client *client = daemon_connect(fixture.daemon, "robot");
    poold_channel *channel = NULL;
    assert_ok(poold_channel_open(client, "/robot1/camera", POOLD_RECV, &channel));
    assert_ok(poold_channel_open_with(client, "/robot1/camera", POOLD_SEND,
                                      CHANNEL_OPTIONS(.type = "msgs/Image"), &channel));
    assert_error(poold_channel_open_with(client, "/robot1/camera", POOLD_RECV,
                                         CHANNEL_OPTIONS(.type = "msgs/Pose"), &channel),
                 POOLD_E_CONFLICT);
    assert_contains(poold_last_error(), "the type \"msgs/Image\", not \"msgs/Pose\"");
    assert_error(poold_channel_open_with(client, "other", POOLD_RECV,
                                         CHANNEL_OPTIONS(.type = "a\nb"), &channel),
                 POOLD_E_INVALID);
    finish_all_free(fixture.daemon, client);
}

static void a_late_subscriber_gets_the_history_and_then_what_follows(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, HISTORY(3));
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 20);
    struct endpoint late = receiver_open(fixture, NULL);
    struct endpoint shallow = receiver_open(fixture, SUBSCRIBER(1, POOLD_FULL_DROP_OLDEST));
    endpoint_expect_run(&shallow, 19, 1);
    endpoint_send_run(&sender, 20, 1);
    endpoint_expect_run(&late, 17, 4);
    assert_empty(&late);
    assert_int_equal(endpoint_dropped(&late), 0);
    endpoint_close(&sender);
    endpoint_close(&late);
    endpoint_close(&shallow);
    assert_int_equal(channel_stat(fixture, "kept"), 3);
    assert_int_equal(channel_stat(fixture, "queued"), 0);
    channel_purge(fixture);
    channel_fixture_finish(fixture);
}

static void the_latest_value_outlasts_its_sender_and_the_daemon(void **state)
{
    struct channel_fixture fixture = {daemon_start_supervised("%s", frames_config(*state, 2, "")),
                                      *state};
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.history = 1));
    poold_client *reader = daemon_connect(fixture.daemon, "reader");
    poold_message message = {.header_size = 3, .header = "map"};
    poold_sender who;
    assert_error(poold_latest(reader, "line", &message), POOLD_E_TIMEOUT);
    assert_error(poold_latest(reader, "none", &message), POOLD_E_NOT_FOUND);
    endpoint_send_run(&sender, 0, 5);
    message.slot = frames_await_slot(sender.user);
    number_write(&message.slot, 5);
    assert_ok(poold_send_message(sender.channel, &message, 0));
    endpoint_close(&sender);
    daemon_restart(fixture.daemon, SIGKILL);

    struct endpoint late = receiver_open(fixture, NULL);
    for (int i = 0; i < 3; i++) {
        poold_client *client = i ? reader : late.user.client;
        message = (poold_message){0};
        assert_ok(i ? poold_latest(reader, "line", &message)
                    : poold_recv_message(late.channel, &message, 0));
        assert_int_equal(number_read(&message.slot), 5);
        assert_int_equal(message.header_size, 3);
        assert_memory_equal(message.header, "map", 3);
        assert_ok(poold_sender_info(client, message.sender, &who));
        assert_string_equal(who.name, "sender");
        assert_ok(poold_release(client, message.slot.handle));
    }
    endpoint_close(&late);
    channel_purge(fixture);
    finish_all_free(fixture.daemon, reader);
}

static void send_and_linger(struct child *parent, void *fixture)
{
    sender_open(*(struct channel_fixture *)fixture, NULL);
    child_post(parent, 0);
    child_linger();
}

static void a_close_is_told_from_a_death(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 2, "");
    struct endpoint receiver = receiver_open(fixture, NULL);
    poold_peers peers;
    int fd = poold_channel_peers_fd(receiver.channel);
    assert_ok(poold_channel_peers(receiver.channel, &peers));
    assert_true(peers.receivers == 1 && peers.senders == 0 && !is_readable(fd));
    assert_error(poold_channel_wait_for_peer(receiver.channel, 1), POOLD_E_TIMEOUT);

    struct child *doomed = child_start(send_and_linger, &fixture);
    assert_ok(poold_channel_wait_for_peer(receiver.channel, AWAIT_MS));
    child_take(doomed);
    await_readable(fd);
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_close(&sender);
    assert_ok(poold_channel_wait_for_change(receiver.channel, &peers, 0));
    assert_true(peers.senders == 1 && peers.senders_closed == 1 && peers.senders_died == 0);
    assert_false(is_readable(fd));
    child_kill(doomed);
    assert_ok(poold_channel_wait_for_change(receiver.channel, &peers, AWAIT_MS));
    assert_true(peers.senders == 0 && peers.senders_closed == 1 && peers.senders_died == 1);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void the_descriptor_rests_once_no_sender_has_been_reported(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 2, "");
    struct endpoint receiver = receiver_open(fixture, CHANNEL_OPTIONS(.report_no_sender = 1));
    int fd = poold_channel_fd(receiver.channel);
    for (int round = 0; round < 2; round++) {
        struct endpoint sender = sender_open(fixture, NULL);
        endpoint_close(&sender);
        await_readable(fd);
        assert_error(endpoint_recv(&receiver, &(poold_slot){0}, 0), POOLD_E_NO_SENDER);
        assert_false(is_readable(fd));
    }
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void a_senders_descriptor_is_readable_while_there_is_room(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.depth = 2));
    struct endpoint receiver = receiver_open(fixture, NULL);
    int fd = poold_channel_fd(sender.channel);
    endpoint_send_run(&sender, 0, 1);
    assert_true(is_readable(fd));
    endpoint_send_run(&sender, 1, 1);
    assert_false(is_readable(fd));
    endpoint_expect_run(&receiver, 0, 2);
    await_readable(fd);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_ALL_ROUTES(subscribers_that_state_no_mode_may_start_first),
        TEST_ALL_ROUTES(a_sender_that_states_no_mode_may_start_first),
        TEST_ALL_ROUTES(a_queue_that_has_been_received_from_stays_one),
        TEST_WITH(a_sender_may_decide_once_nothing_can_be_on_its_way, "direct"),
        TEST_ALL_ROUTES(a_waiting_receiver_follows_the_change_of_mode),
        TEST_WITH(another_type_is_refused_and_both_are_named, "direct"),
        TEST_ALL_ROUTES(a_late_subscriber_gets_the_history_and_then_what_follows),
        TEST_BOTH_MODES(the_latest_value_outlasts_its_sender_and_the_daemon),
        TEST_WITH(a_close_is_told_from_a_death, "direct"),
        TEST_WITH(a_close_is_told_from_a_death, "direct, plain sender"),
        TEST_WITH(the_descriptor_rests_once_no_sender_has_been_reported, "direct"),
        TEST_BOTH_MODES(a_senders_descriptor_is_readable_while_there_is_room),
    };
    return RUN_TESTS(tests, argc, argv);
}
