/* poolctl send, recv, call and watch. */
#include <signal.h>
#include <string.h>

#include "tests/support/channel_fixture.h"
#include "tests/support/ctl_tool.h"

#define LARGE "[pool large]\nslot_size = 256K\nslots = 1\n"
#define BROADCAST "[channel line]\nmode = broadcast\n"

static char *file_of(const char *text)
{
    return scratch_write(scratch_folder(), "input", text);
}

static void what_is_sent_is_received_whole_from_the_smallest_class(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, LARGE);
    struct daemon *daemon = fixture.daemon;
    const char *large = text_of("%0*d", 200000, 7);
    assert_string_equal(CTL_TEXT(daemon, "send", "line", file_of("one\n")), "");
    assert_int_at(CTL_JSON(daemon, "send", "line", file_of(large)), "bytes", 200000);
    CTL_TEXT(daemon, "send", "line", file_of("\1b"), "--tag=0xffffffffffffffff", "--header=v2");
    CTL_TEXT(daemon, "send", "line", "--empty", "--tag=7");
    CTL_TEXT(daemon, "send", "line");
    assert_int_equal(report_stat(daemon, "large", "in_use"), 1);
    assert_int_equal(frames_stat(daemon, "in_use"), 3);

    assert_string_equal(CTL_TEXT(daemon, "recv", "line"), "one\n");
    assert_string_equal(CTL_TEXT(daemon, "recv", "line"), large);
    json_t *lines = ctl_json_lines(CTL_TEXT(daemon, "recv", "line", "--count=3", "--json"));
    assert_text_at(lines, "0.data", "0162");
    assert_text_at(lines, "0.header", "7632");
    assert_text_at(lines, "0.tag", "18446744073709551615");
    assert_bool_at(lines, "1.empty", true);
    assert_text_at(lines, "1.tag", "7");
    assert_bool_at(lines, "2.empty", false);
    assert_int_at(lines, "2.bytes", 0);
    assert_int_equal(report_count(daemon, "leak"), 0);
    channel_fixture_finish(fixture);
}

static void refusals_name_their_cause_and_hold_no_slot(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(
        *state, 4, "[channel line]\ndepth = 1\ntype = Pose\n[channel plan]\nmode = service\n");
    struct daemon *daemon = fixture.daemon;
    assert_contains(CTL_REFUSAL(daemon, "recv", "line", "--timeout=1ms"), "nothing arrived");
    assert_contains(CTL_REFUSAL(daemon, "send", "line", "--wait", "--timeout=1ms"), "no receiver");
    assert_contains(CTL_REFUSAL(daemon, "send", "line", file_of(text_of("%0999d", 0))), "999");
    assert_contains(CTL_REFUSAL(daemon, "send", "line", "/no/such"), "cannot open /no/such");
    assert_contains(CTL_REFUSAL(daemon, "send", "line", "--type=Map"), "\"Pose\", not \"Map\"");
    assert_status(CTL(daemon, "send", "line", "--header", text_of("%0257d", 0)), 2);
    assert_contains(CTL_REFUSAL(daemon, "send", "plan"), "poolctl call plan");
    assert_contains(CTL_REFUSAL(daemon, "recv", "plan"), "is a service");
    assert_contains(CTL_REFUSAL(daemon, "call", "plan"), "no server");
    assert_contains(CTL_REFUSAL(daemon, "call", "line"), "not a service");
    assert_contains(CTL_REFUSAL(daemon, "call", "plna"), "no service \"plna\"");
    assert_contains(CTL_REFUSAL(daemon, "recv", "line", "--latest"), "history");
    assert_int_equal(count_channels(fixture), 2);
    CTL_TEXT(daemon, "send", "line", file_of("a"));
    assert_contains(CTL_REFUSAL(daemon, "send", "line", "--timeout=1ms"), "no room within 1ms");
    struct program *ctl = CTL(daemon, "recv", "line", "--count=2", "--timeout=0");
    assert_status(ctl, 1);
    assert_string_equal(ctl->out, "a");
    assert_int_equal(report_count(daemon, "leak"), 0);
    channel_fixture_finish(fixture);
}

static void the_latest_value_is_read_without_taking_it(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, BROADCAST "history = 1\n");
    CTL_REFUSAL(fixture.daemon, "recv", "line", "--latest");
    assert_string_equal(CTL(fixture.daemon, "send", "line", file_of("old"))->err, "");
    CTL_TEXT(fixture.daemon, "send", "line", file_of("new"));
    assert_string_equal(CTL_TEXT(fixture.daemon, "recv", "line", "--latest"), "new");
    assert_string_equal(CTL_TEXT(fixture.daemon, "recv", "line"), "new");
    assert_string_equal(CTL_TEXT(fixture.daemon, "recv", "line", "--latest"), "new");
    channel_purge(fixture);
    channel_fixture_finish(fixture);
}

static void a_signal_ends_following(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, BROADCAST);
    struct daemon *daemon = fixture.daemon;
    assert_contains(CTL(daemon, "send", "line")->err, "nobody got the message");
    struct program *ctl = ctl_start(daemon, WORDS("recv", "line", "--follow"));
    CTL_TEXT(daemon, "send", "line", file_of("a"), "--wait");
    CTL_TEXT(daemon, "send", "line", file_of("b"));
    AWAIT(strcmp(scratch_read(ctl->out_path), "ab") == 0);
    kill(ctl->child->pid, SIGTERM);
    assert_status(program_finish(ctl), 0);
    channel_fixture_finish(fixture);
}

static void a_call_writes_the_reply_or_learns_that_the_server_went(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct program *ctl =
        ctl_start(fixture.daemon, WORDS("call", "line", file_of("abc"), "--wait"));
    struct endpoint server = receiver_open(fixture, CHANNEL_OPTIONS(.mode = POOLD_SERVICE));
    poold_message request;
    assert_ok(poold_recv_message(server.channel, &request, AWAIT_MS));
    *(char *)request.slot.data = 'A';
    assert_ok(poold_reply(server.channel, &request));
    assert_string_equal(ctl_output(program_finish(ctl)), "Abc");

    ctl = ctl_start(fixture.daemon, WORDS("call", "line", "--empty"));
    assert_ok(poold_recv_message(server.channel, &request, AWAIT_MS));
    endpoint_close(&server);
    assert_contains(ctl_refusal(program_finish(ctl)), "server");
    channel_fixture_finish(fixture);
}

static void watch_shows_what_passes_as_plain_text(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct daemon *daemon = fixture.daemon;
    struct program *ctl = ctl_start(daemon, WORDS("watch", "line", "--create", "--count=3"));
    AWAIT(count_channels(fixture) == 1);
    CTL_TEXT(daemon, "send", "line", file_of("0123456789abcdefg"), "--wait", "--header=v2");
    CTL_TEXT(daemon, "send", "line", file_of("\033[2J"), "--tag=5");
    CTL_TEXT(daemon, "send", "line", "--empty");
    const char *text = ctl_output(program_finish(ctl));
    assert_printable(text);
    assert_contains(text, "#1  17 bytes");
    assert_contains(text, "tag 0  header \"v2\"  data \"0123456789abcdef\"...\n");
    assert_contains(text, "tag 5  data 1b5b324a\n");
    assert_contains(text, "#3  empty");
    channel_fixture_finish(fixture);
}

static void a_stopped_watch_holds_up_nobody_and_counts_what_it_missed(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, BROADCAST);
    struct program *ctl = ctl_start(fixture.daemon, WORDS("watch", "line", "--json", "--count=4"));
    struct endpoint sender = sender_open(fixture, NULL);
    assert_ok(poold_channel_wait_for_peer(sender.channel, AWAIT_MS));
    child_pause(ctl->child);
    endpoint_send_run(&sender, 0, 100);
    child_resume(ctl->child);
    json_t *lines = ctl_json_lines(ctl_output(program_finish(ctl)));
    assert_int_at(lines, "0.dropped", 96);
    assert_text_at(lines, "3.tag", "99");
    assert_text_at(lines, "3.sender.client", "sender");
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void waits_outlast_a_restart_but_not_the_daemons_end(void **state)
{
    struct channel_fixture fixture = {
        daemon_start_supervised("%s", frames_config(*state, 4, BROADCAST)), *state};
    struct program *receiver = ctl_start(fixture.daemon, WORDS("recv", "line", "--follow"));
    struct program *sender = ctl_start(fixture.daemon, WORDS("send", "unread", "--wait"));
    AWAIT(count_channels(fixture) == 2);
    CTL_TEXT(fixture.daemon, "send", "line", file_of("a"), "--wait");
    daemon_restart(fixture.daemon, SIGKILL);
    CTL_TEXT(fixture.daemon, "send", "line", file_of("b"));
    AWAIT(strcmp(scratch_read(receiver->out_path), "ab") == 0);
    daemon_stop(fixture.daemon);
    assert_status(program_finish(receiver), 3);
    assert_status(program_finish(sender), 3);
    assert_contains(receiver->err, "daemon");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(what_is_sent_is_received_whole_from_the_smallest_class),
        TEST_WITH(refusals_name_their_cause_and_hold_no_slot, "direct"),
        TEST_BOTH_MODES(the_latest_value_is_read_without_taking_it),
        TEST_BOTH_MODES(a_signal_ends_following),
        TEST_BOTH_MODES(a_call_writes_the_reply_or_learns_that_the_server_went),
        TEST_WITH(watch_shows_what_passes_as_plain_text, "direct"),
        TEST_BOTH_MODES(a_stopped_watch_holds_up_nobody_and_counts_what_it_missed),
        TEST_WITH(waits_outlast_a_restart_but_not_the_daemons_end, "direct"),
    };
    return RUN_TESTS(tests, argc, argv);
}
