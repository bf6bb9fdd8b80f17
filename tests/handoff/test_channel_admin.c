/* Tests a channel's config, purging and limits, bad input, fork, and what a channel costs the
 * daemon. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"
#include "tests/support/ctl_tool.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"

static json_t *removal(void)
{
    return value_of("{s:s,s:b}", "channel", "line", "remove", 1);
}

static struct program *try_reload(struct channel_fixture fixture, const char *more)
{
    scratch_write(fixture.daemon->folder, strrchr(fixture.daemon->config_path, '/') + 1,
                  frames_config(route_mode(fixture.route), 8, more));
    return CTL(fixture.daemon, "reload");
}

static void reload(struct channel_fixture fixture, const char *more)
{
    assert_status(try_reload(fixture, more), 0);
}

static void a_reload_changes_the_history_the_cap_and_the_type(void **state)
{
#define BROADCAST "[channel line]\nmode = broadcast\n"
    struct channel_fixture fixture = channel_fixture_start(*state, 8, BROADCAST "type = Map");
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 1);
    reload(fixture, BROADCAST "history = 3");
    endpoint_send_run(&sender, 1, 3);
    reload(fixture, BROADCAST "history = 2");
    assert_int_equal(frames_stat(fixture.daemon, "in_use"), 2);
    struct endpoint receiver = receiver_open(fixture, CHANNEL_OPTIONS(.type = "Map"));
    reload(fixture, BROADCAST "max_held = 1");
    poold_slot slots[2];
    assert_ok(endpoint_recv(&receiver, &slots[0], 0));
    assert_int_equal(number_read(&slots[0]), 2);
    assert_error(endpoint_recv(&receiver, &slots[1], 0), POOLD_E_QUOTA);
    reload(fixture, BROADCAST);
    endpoint_expect_run(&receiver, 3, 1);
    endpoint_release(&receiver, &slots[0]);
    assert_int_equal(channel_stat(fixture, "received"), 2);
    assert_int_equal(channel_stat(fixture, "dropped"), 0);

    assert_contains(try_reload(fixture, BROADCAST "type = Pose")->err, "\"Map\", not \"Pose\"");
    endpoint_close(&sender);
    endpoint_close(&receiver);
    reload(fixture, BROADCAST "type = Pose");
    assert_text_at(channel_report(fixture), "type", "Pose");
    channel_fixture_finish(fixture);
}

static void a_section_makes_a_channel_and_a_reload_changes_it(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, 8, "[channel line]\ndepth = 2\nwhen_full = fail");
    assert_text_at(channel_report(fixture), "origin", "file");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.ephemeral = 1));
    endpoint_send_run(&sender, 0, 2);
    assert_error(endpoint_send(&sender, 2, 0), POOLD_E_FULL);
    reload(fixture, "[channel line]\ndepth = 4\n[channel second]\nmode = broadcast");
    assert_int_equal(count_channels(fixture), 2);
    endpoint_send_run(&sender, 2, 2);
    assert_error(endpoint_send(&sender, 4, 0), POOLD_E_TIMEOUT);
    assert_contains(ctl_refusal(try_reload(fixture, "[channel line]\ndepth = 4000")), "\"line\"");
    assert_contains(ctl_refusal(try_reload(fixture, "[channel line]\nmode = broadcast")),
                    "keeps its mode");
    assert_text_at(channel_report(fixture), "mode", "queue");
    AWAIT(strstr(daemon_log(fixture.daemon), "keeps its mode"));
    reload(fixture, "[channel line]\ndepth = 1\nwhen_full = drop_oldest");
    endpoint_send_run(&sender, 4, 1);
    assert_int_equal(channel_stat(fixture, "dropped"), 4);
    endpoint_close(&sender);
    reload(fixture, "");
    assert_text_at(channel_report(fixture), "origin", "runtime");
    struct endpoint receiver = receiver_open(fixture, NULL);
    endpoint_expect_run(&receiver, 4, 1);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void purging_gives_up_what_is_queued(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.depth = 5)),
                    receiver = receiver_open(fixture, NULL);
    poold_client *admin = daemon_connect(fixture.daemon, "admin");
    endpoint_send_run(&sender, 0, 5);
    endpoint_expect_run(&receiver, 0, 1);
    assert_error(report_try(admin, "purge", removal(), NULL), POOLD_E_BUSY);
    assert_int_equal(channel_stat(fixture, "receivers.0.lag"), 4);
    assert_int_equal(channel_purge(fixture), 4);
    assert_empty(&receiver);
    endpoint_send_run(&sender, 5, 2);
    json_t *channel = channel_report(fixture);
    assert_int_at(channel, "sent", 7);
    assert_int_at(channel, "received", 1);
    assert_int_at(channel, "purged", 4);
    assert_int_at(channel, "queued", 2);
    assert_text_at(channel, "senders.0.client", "sender");
    endpoint_close(&sender);
    endpoint_close(&receiver);
    assert_int_at(report(fixture.daemon, "purge", removal()), "purged", 2);
    assert_error(report_try(admin, "purge", removal(), NULL), POOLD_E_NOT_FOUND);
    finish_all_free(fixture.daemon, admin);
}

static void send_and_linger(struct child *parent, void *fixture)
{
    struct endpoint sender =
        sender_open(*(struct channel_fixture *)fixture, CHANNEL_OPTIONS(.ephemeral = 1));
    endpoint_send_run(&sender, 0, 2);
    child_post(parent, 0);
    child_linger();
}

static void an_ephemeral_channel_goes_with_its_last_user_and_leaves_nothing(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct wire *probe = wire_connect(fixture.daemon->socket);
    wire_call(probe, "ping", NULL);
    size_t fds = procfs_count_fds(fixture.daemon->pid);
    for (int round = 0; round < 20; round++) {
        struct child *sender = child_start(send_and_linger, &fixture);
        child_take(sender);
        struct endpoint receiver = receiver_open(fixture, NULL);
        if (round % 2)
            child_kill(sender);
        endpoint_expect_run(&receiver, 0, 1);
        endpoint_close(&receiver);
        if (round % 2 == 0)
            child_kill(sender);
        AWAIT(count_channels(fixture) == 0);
    }
    AWAIT(procfs_count_fds(fixture.daemon->pid) <= fds);
    assert_int_equal(procfs_count_mappings(fixture.daemon->pid, "poold-channel"), 0);
    assert_int_equal(procfs_count_mappings(getpid(), "poold-channel"), 0);
    channel_fixture_finish(fixture);
}

static void use_inherited(struct child *parent, void *context)
{
    (void)parent;
    struct endpoint *ends = context;
    assert_error(poold_send(ends[0].channel, 1, 0, 0), POOLD_E_FORKED);
    assert_error(poold_recv(ends[1].channel, &(poold_slot){0}, -1), POOLD_E_FORKED);
    assert_error(poold_channel_fd(ends[1].channel), POOLD_E_FORKED);
    assert_int_equal(poold_channel_dropped(ends[1].channel), 0);
    endpoint_close(&ends[0]);
    poold_disconnect(ends[1].user.client);
}

static void a_forked_child_cannot_disturb_its_parents_channel(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint ends[] = {sender_open(fixture, CHANNEL_OPTIONS(.ephemeral = 1)),
                              receiver_open(fixture, NULL)};
    int fd = poold_channel_fd(ends[1].channel);
    endpoint_send_run(&ends[0], 0, 1);
    child_join(child_start(use_inherited, ends));
    endpoint_expect_run(&ends[1], 0, 1);
    endpoint_send_run(&ends[0], 1, 1);
    await_readable(fd);
    endpoint_expect_run(&ends[1], 1, 1);
    endpoint_close(&ends[0]);
    endpoint_close(&ends[1]);
    channel_fixture_finish(fixture);
}

static void bad_calls_are_refused_and_drop_nothing(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, 4, "[channel line]\ndepth = 1\nwhen_full = drop_oldest");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    poold_client *client = sender.user.client;
    const struct {
        const char *name;
        const poold_channel_options *options;
        int error;
    } openings[] = {
        {NULL, NULL, POOLD_E_INVALID},
        {"", NULL, POOLD_E_INVALID},
        {"a\nb", NULL, POOLD_E_INVALID},
        {text_of("%064d", 0), NULL, POOLD_E_INVALID},
        {"new", CHANNEL_OPTIONS(.mode = 4), POOLD_E_INVALID},
        {"new", CHANNEL_OPTIONS(.when_full = -1), POOLD_E_INVALID},
        {"new", CHANNEL_OPTIONS(.depth = 16385), POOLD_E_INVALID},
        {"line", CHANNEL_OPTIONS(.depth = 16384), POOLD_E_LIMIT},
        {"line", CHANNEL_OPTIONS(.mode = POOLD_BROADCAST), POOLD_E_CONFLICT},
    };
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        poold_channel *out = NULL;
        assert_error(poold_channel_open_with(client, openings[i].name, POOLD_SEND,
                                             openings[i].options, &out),
                     openings[i].error);
    }
    assert_int_equal(count_channels(fixture), 1);
    endpoint_send_run(&sender, 0, 1);
    poold_slot own = frames_take(sender.user, 0), foreign = frames_take(receiver.user, 0);
    assert_error(poold_send(sender.channel, 0, 0, 0), POOLD_E_INVALID);
    assert_error(poold_send(sender.channel, own.handle, SIZE_MAX, 0), POOLD_E_INVALID);
    assert_error(poold_send_slot(sender.channel, &foreign, 0), POOLD_E_NOT_OWNER);
    assert_error(poold_send_slot(sender.channel, NULL, 0), POOLD_E_INVALID);
    assert_error(poold_send_slot(receiver.channel, &foreign, 0), POOLD_E_INVALID);
    assert_error(poold_recv(sender.channel, &own, 0), POOLD_E_INVALID);
    assert_error(poold_recv(receiver.channel, NULL, 0), POOLD_E_INVALID);
    assert_error(poold_recv(NULL, &own, 0), POOLD_E_INVALID);
    assert_error(poold_channel_fd(NULL), POOLD_E_INVALID);
    endpoint_release(&sender, &own);
    assert_error(poold_send_slot(sender.channel, &own, 0), POOLD_E_DOUBLE_RELEASE);
    endpoint_release(&receiver, &foreign);
    endpoint_expect_run(&receiver, 0, 1);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void bad_requests_and_limits_get_errors(void **state)
{
    (void)state;
    testing_need_fds(4096);
    struct channel_fixture fixture =
        channel_fixture_start("direct plain sender plain receiver", 4, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    struct wire *wire = sender.session.wire;
    json_t *held = handle_named(session_take(sender.session));
    assert_refused(wire, "send", endpoint_named(&sender, NULL), "invalid");
    assert_refused(wire, "send", endpoint_named(&sender, value_of("{s:[O,i]}", "slots", held, 1)),
                   "invalid");
    assert_refused(wire, "recv", endpoint_named(&sender, NULL), "invalid");
    assert_refused(wire, "recv", endpoint_named(&receiver, NULL), "invalid");
    assert_refused(wire, "channel_close", endpoint_named(&receiver, NULL), "invalid");
    assert_refused(wire, "channel_open", value_of("{s:s,s:s}", "channel", "a", "role", "both"),
                   "invalid");
    wire_call(wire, "release", held);

    json_t *again = value_of("{s:s,s:s}", "channel", "line", "role", "send");
    for (int count = 2; count < 512; count++)
        wire_call(wire, "channel_open", again);
    assert_refused(wire, "channel_open", again, "limit");
    for (int count = 1; count <= 1024; count++) {
        json_t *another = value_of("{s:s,s:s,s:b}", "channel", text_of("c%d", count), "role",
                                   "send", "ephemeral", 1);
        if (count < 1024)
            wire_call(wire, "channel_open", another);
        else
            assert_refused(wire, "channel_open", another, "limit");
    }
    endpoint_close(&sender);
    AWAIT(count_channels(fixture) == 1);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void scribble(struct child *parent, void *fixture)
{
    struct endpoint sender = sender_open(*(struct channel_fixture *)fixture, NULL);
    unsigned seed = (unsigned)child_take(parent);
    endpoint_send_run(&sender, 0, 3);
    struct mapping channel = procfs_find_mapping("poold-channel");
    assert_non_null(channel.start);
    for (size_t at = 0; at < channel.size; at++)
        channel.start[at] = (unsigned char)(seed < 256 ? seed : (unsigned)rand_r(&seed) >> 8);
}

static void a_scribbled_channel_leaves_the_daemon_unharmed(void **state)
{
    static const unsigned seeds[] = {0, 0x7f, 0x80, 0xff, 1000, 2000};
    struct channel_fixture fixture = channel_fixture_start("direct", 8, "");
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        struct channel_fixture plain = {fixture.daemon, "plain sender plain receiver"};
        int mode = strcmp(*state, "queue") ? POOLD_BROADCAST : POOLD_QUEUE;
        struct endpoint sender =
            sender_open(plain, CHANNEL_OPTIONS(.mode = mode, .depth = 4, .ephemeral = 1));
        struct endpoint receiver = receiver_open(plain, NULL);
        struct child *scribbler = child_start(scribble, &fixture);
        child_post(scribbler, seeds[i]);
        child_join(scribbler);
        endpoint_send(&sender, 3, 1);
        endpoint_recv(&receiver, &(poold_slot){0}, 1);
        assert_length_at(channel_report(fixture), "receivers", 1);
        channel_purge(fixture);
        report(fixture.daemon, "check", NULL);
        endpoint_close(&sender);
        endpoint_close(&receiver);
        AWAIT(count_channels(fixture) == 0);
        AWAIT(frames_stat(fixture.daemon, "in_use") == 0);
    }
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_ALL_ROUTES(a_reload_changes_the_history_the_cap_and_the_type),
        TEST_BOTH_MODES(a_section_makes_a_channel_and_a_reload_changes_it),
        TEST_ALL_ROUTES(purging_gives_up_what_is_queued),
        TEST_BOTH_MODES(an_ephemeral_channel_goes_with_its_last_user_and_leaves_nothing),
        TEST_BOTH_MODES(a_forked_child_cannot_disturb_its_parents_channel),
        TEST_BOTH_MODES(bad_calls_are_refused_and_drop_nothing),
        TEST(bad_requests_and_limits_get_errors),
        TEST_WITH(a_scribbled_channel_leaves_the_daemon_unharmed, "queue"),
        TEST_WITH(a_scribbled_channel_leaves_the_daemon_unharmed, "broadcast"),
    };
    return RUN_TESTS(tests, argc, argv);
}
