/* poolctl record and replay, and the format of their files. */
#include <endian.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "tests/support/channel_fixture.h"
#include "tests/support/ctl_tool.h"

#define BROADCAST "[channel line]\nmode = broadcast\ntype = Pose\n"
#define START_BYTES 144
#define ENTRY_BYTES 40
#define TIME_OFFSET 16
#define GAP_NS 50000000

static char *new_path(void)
{
    return text_of("%s/recording", scratch_folder());
}

static size_t load(const char *path, unsigned char *bytes, size_t capacity)
{
    FILE *file = fopen(path, "re");
    require(file);
    size_t size = fread(bytes, 1, capacity, file);
    fclose(file);
    return size;
}

static char *save(const unsigned char *bytes, size_t size)
{
    char *path = new_path();
    FILE *file = fopen(path, "we");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    return path;
}

static int64_t time_of(const unsigned char *entry)
{
    uint64_t time;
    memcpy(&time, entry + TIME_OFFSET, sizeof time);
    return (int64_t)le64toh(time);
}

static struct program *start_recorder(struct endpoint *sender, struct channel_fixture fixture,
                                      const char *const *arguments)
{
    struct program *ctl = ctl_start(fixture.daemon, arguments);
    assert_ok(poold_channel_wait_for_peer(sender->channel, AWAIT_MS));
    AWAIT(access(arguments[2], F_OK) == 0);
    return ctl;
}

/* The recorder is stopped meanwhile, so only the times of sending can have made the gap. */
static void a_replay_has_the_messages_and_the_gaps_of_the_original(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, BROADCAST);
    struct endpoint sender = sender_open(fixture, NULL);
    const char *path = new_path();
    struct program *ctl = start_recorder(&sender, fixture, WORDS("record", "line", path));
    poold_message event = {.slot.tag = 9, .header_size = 3, .header = "a\0b"}, first, second;
    child_pause(ctl->child);
    assert_ok(poold_send_message(sender.channel, &event, 0));
    int64_t due = clock_ns(CLOCK_MONOTONIC) + GAP_NS;
    AWAIT(clock_ns(CLOCK_MONOTONIC) >= due);
    endpoint_send_run(&sender, 1, 5);
    kill(ctl->child->pid, SIGTERM);
    child_resume(ctl->child);
    assert_string_equal(ctl_output(program_finish(ctl)), "Recorded 6 messages.\n");
    unsigned char bytes[4096];
    load(path, bytes, sizeof bytes);
    assert_memory_equal(bytes, "POOLDREC\1\0\0\0\2\0\0\0Pose", 21);
    assert_true(time_of(bytes + START_BYTES + ENTRY_BYTES + 3) - time_of(bytes + START_BYTES) >=
                GAP_NS);

    struct endpoint receiver = receiver_open(fixture, CHANNEL_OPTIONS(.timestamps = 1));
    assert_int_at(CTL_JSON(fixture.daemon, "replay", "line", path), "messages", 6);
    assert_ok(poold_recv_message(receiver.channel, &first, 0));
    assert_true(!first.slot.handle && first.slot.tag == 9 && first.header_size == 3);
    assert_memory_equal(first.header, "a\0b", 3);
    assert_ok(poold_recv_message(receiver.channel, &second, 0));
    assert_int_equal(number_read(&second.slot), 1);
    assert_true(second.sent_ns - first.sent_ns >= GAP_NS);
    endpoint_release(&receiver, &second.slot);
    endpoint_expect_run(&receiver, 2, 4);
    assert_empty(&receiver);

    ctl = CTL(fixture.daemon, "replay", "copy", path, "--speed=max");
    assert_contains(ctl->err, "6 messages found no subscriber");
    assert_text_at(CTL_JSON(fixture.daemon, "channels", "copy", "--interval=0"), "channels.0.type",
                   "Pose");
    CTL_TEXT(fixture.daemon, "send", "map", "--type=Grid");
    assert_contains(CTL_REFUSAL(fixture.daemon, "replay", "map", path), "\"Grid\", not \"Pose\"");
    CTL_TEXT(fixture.daemon, "recv", "map");
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void drops_are_reported_by_both(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, BROADCAST);
    struct endpoint sender = sender_open(fixture, NULL);
    const char *path = new_path();
    struct program *ctl =
        start_recorder(&sender, fixture, WORDS("record", "line", path, "--depth=2", "--count=2"));
    child_pause(ctl->child);
    endpoint_send_run(&sender, 0, 20);
    child_resume(ctl->child);
    assert_status(program_finish(ctl), 1);
    assert_contains(ctl->err, "lacks 18 dropped messages");
    assert_contains(CTL(fixture.daemon, "replay", "line", path)->err, "lacks 18 dropped messages");

    ctl =
        start_recorder(&sender, fixture,
                       WORDS("record", "line", new_path(), "--depth=2", "--count=2", "--lossless"));
    child_pause(ctl->child);
    endpoint_send_run(&sender, 0, 2);
    assert_error(endpoint_send(&sender, 2, 0), POOLD_E_TIMEOUT);
    child_resume(ctl->child);
    assert_status(program_finish(ctl), 0);
    assert_contains(CTL_REFUSAL(fixture.daemon, "record", "line", "/dev/full"), "No space left");
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_queue_is_neither_changed_nor_read_unless_that_is_asked_for(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct daemon *daemon = fixture.daemon;
    const char *path = new_path();
    assert_contains(CTL_REFUSAL(daemon, "watch", "line"), "no channel \"line\"");
    assert_contains(CTL_REFUSAL(daemon, "record", "line", path), "--create");
    assert_int_equal(count_channels(fixture), 0);
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.mode = POOLD_QUEUE, .depth = 5));
    endpoint_send_run(&sender, 0, 3);
    assert_contains(CTL_REFUSAL(daemon, "watch", "line", "--create"), "is a queue");
    assert_contains(CTL_REFUSAL(daemon, "record", "line", path), "--take");
    assert_int_equal(access(path, F_OK), -1);
    assert_int_equal(channel_stat(fixture, "queued"), 3);

    CTL_TEXT(daemon, "record", "line", path, "--take", "--count=2");
    CTL_TEXT(daemon, "replay", "line", path);
    assert_text_at(channel_report(fixture), "mode", "queue");
    assert_int_equal(channel_stat(fixture, "depth"), 5);
    struct endpoint receiver = receiver_open(fixture, NULL);
    endpoint_expect_run(&receiver, 2, 1);
    endpoint_expect_run(&receiver, 0, 2);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void a_receiver_that_states_no_mode_may_start_before_a_recording(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    assert_true(json_is_true(value_find(channel_report(fixture), "undecided")));
    struct program *ctl =
        ctl_start(fixture.daemon, WORDS("record", "line", new_path(), "--count=2"));
    AWAIT(value_length(channel_report(fixture), "receivers") == 2);
    assert_true(json_is_false(value_find(channel_report(fixture), "undecided")));
    endpoint_send_run(&sender, 0, 2);
    ctl_output(program_finish(ctl));
    endpoint_expect_run(&receiver, 0, 2);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void an_undecided_channels_backlog_is_taken_only_when_asked(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 2);
    assert_contains(CTL_REFUSAL(fixture.daemon, "watch", "line"), "--create");
    assert_contains(CTL_TEXT(fixture.daemon, "watch", "line", "--create", "--count=2"), "tag 1");
    assert_int_equal(channel_stat(fixture, "sent"), 2);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_bad_file_is_explained_and_no_part_of_a_message_is_sent(void **state)
{
    enum {
        FIRST = START_BYTES,
        END = FIRST + ENTRY_BYTES + 2 + 5,
        SIZE = END + ENTRY_BYTES
    };
    static const struct {
        size_t size, changed;
        unsigned char value;
        int64_t sent;
        const char *complaint;
    } cases[] = {
        {0, 0, 'P', 0, "is not a recording"},
        {SIZE, 0, 'X', 0, "is not a recording"},
        {SIZE, 8, 2, 0, "a recording of version 2"},
        {SIZE, 12, 3, 0, "is damaged after 0 messages"},
        {20, 0, 'P', 0, "is cut short after 0 messages"},
        {FIRST + ENTRY_BYTES + 1, 0, 'P', 0, "is cut short after 0 messages"},
        {END - 1, 0, 'P', 0, "is cut short after 0 messages"},
        {END, 0, 'P', 1, "is cut short after 1 message"},
        {SIZE, FIRST, 9, 0, "no known kind"},
        {SIZE, FIRST + 5, 1, 0, "impossible size"},
        {SIZE, FIRST + 14, 1, 0, "is cut short"},
        {SIZE, FIRST + 23, 0x80, 0, "impossible time"},
        {SIZE, END + 24, 2, 1, "counts another number"},
        {SIZE + 1, 0, 'P', 1, "more follows its end"},
    };
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    const char *path = new_path();
    CTL_TEXT(fixture.daemon, "send", "line", scratch_write(scratch_folder(), "in", "hello"),
             "--header=v2");
    CTL_TEXT(fixture.daemon, "record", "line", path, "--take", "--count=1");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        unsigned char bytes[SIZE + 1] = {0};
        assert_int_equal(load(path, bytes, sizeof bytes), SIZE);
        bytes[cases[i].changed] = cases[i].value;
        struct program *ctl = CTL(fixture.daemon, "replay", "line", save(bytes, cases[i].size));
        assert_status(ctl, 1);
        assert_contains(ctl->err, cases[i].complaint);
        assert_int_equal(channel_purge(fixture), cases[i].sent);
    }
    assert_status(CTL(fixture.daemon, "replay", "line", path, "--speed=0"), 2);
    assert_status(CTL(fixture.daemon, "replay", "line", path, "--speed=nan"), 2);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(a_receiver_that_states_no_mode_may_start_before_a_recording, "direct"),
        TEST_WITH(an_undecided_channels_backlog_is_taken_only_when_asked, "direct"),
        TEST_BOTH_MODES(a_replay_has_the_messages_and_the_gaps_of_the_original),
        TEST_BOTH_MODES(drops_are_reported_by_both),
        TEST_BOTH_MODES(a_queue_is_neither_changed_nor_read_unless_that_is_asked_for),
        TEST_WITH(a_bad_file_is_explained_and_no_part_of_a_message_is_sent, "direct"),
    };
    return RUN_TESTS(tests, argc, argv);
}
