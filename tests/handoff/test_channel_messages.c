/* Messages: headers, empty ones, who sent them and when, keeping a reference, and taking over. */
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"

#define EVERY_CHANNEL(function)                                         \
    TEST_BOTH_MODES(function), TEST_WITH(function, "direct broadcast"), \
        TEST_WITH(function, "brokered broadcast")

struct pair {
    struct channel_fixture fixture;
    struct endpoint sender, receiver;
};

static struct pair pair_start(const char *route, poold_channel_options *options)
{
    struct pair pair = {.fixture = channel_fixture_start(route, 4, "")};
    options->mode = strstr(route, "broadcast") ? POOLD_BROADCAST : POOLD_QUEUE;
    pair.receiver = receiver_open(pair.fixture, options);
    pair.sender = sender_open(pair.fixture, NULL);
    return pair;
}

static void pair_finish(struct pair *pair)
{
    endpoint_close(&pair->sender);
    endpoint_close(&pair->receiver);
    assert_int_equal(report_count(pair->fixture.daemon, "leak"), 0);
    channel_fixture_finish(pair->fixture);
}

static poold_message numbered(const struct pair *pair, uint64_t number, size_t header_size)
{
    poold_message message = {frames_await_slot(pair->sender.user), .header_size = header_size};
    number_write(&message.slot, number);
    memset(message.header, (int)number, sizeof message.header);
    return message;
}

static poold_message expect(struct pair *pair, uint64_t number, size_t header_size)
{
    poold_message message;
    assert_ok(poold_recv_message(pair->receiver.channel, &message, 0));
    assert_int_equal(number_read(&message.slot), number);
    assert_int_equal(message.header_size, header_size);
    for (size_t i = 0; i < header_size; i++)
        assert_int_equal(message.header[i], (unsigned char)number);
    endpoint_release(&pair->receiver, &message.slot);
    return message;
}

static void a_header_goes_with_its_own_message_and_no_other(void **state)
{
    struct pair pair = pair_start(*state, CHANNEL_OPTIONS(.depth = 1));
    for (size_t size = 0; size <= POOLD_MAX_HEADER; size += 32) {
        poold_message message = numbered(&pair, size, size);
        assert_ok(poold_send_message(pair.sender.channel, &message, 0));
        expect(&pair, size, size);
        endpoint_send_run(&pair.sender, 1, 1);
        expect(&pair, 1, 0);
    }
    poold_message refused = numbered(&pair, 9, POOLD_MAX_HEADER + 1);
    assert_error(poold_send_message(pair.sender.channel, &refused, 0), POOLD_E_LIMIT);
    endpoint_send_run(&pair.sender, 2, 1);
    refused.header_size = 8;
    assert_error(poold_send_message(pair.sender.channel, &refused, 0), POOLD_E_TIMEOUT);
    expect(&pair, 2, 0);
    assert_ok(poold_send_slot(pair.sender.channel, &refused.slot, 0));
    expect(&pair, 9, 0);
    pair_finish(&pair);
}

static void an_empty_message_takes_no_slot_and_keeps_its_place(void **state)
{
    struct pair pair = pair_start(*state, CHANNEL_OPTIONS(.depth = 8));
    poold_message end = {.slot.tag = 42, .header_size = 3, .header = "eos"}, got;
    endpoint_send_run(&pair.sender, 0, 4);
    assert_ok(poold_send_message(pair.sender.channel, &end, 0));
    assert_ok(poold_send_message(pair.sender.channel, &end, 0));
    endpoint_close(&pair.sender);
    endpoint_expect_run(&pair.receiver, 0, 4);
    assert_ok(poold_recv_message(pair.receiver.channel, &got, 0));
    assert_true(!got.slot.handle && !got.slot.data && got.slot.tag == 42 && got.sequence == 5);
    assert_memory_equal(got.header, "eos", 3);
    assert_ok(poold_recv(pair.receiver.channel, &got.slot, 0));
    assert_true(got.slot.size == 0 && got.slot.tag == 42);
    endpoint_release(&pair.receiver, &got.slot);
    endpoint_close(&pair.receiver);
    AWAIT(value_length(report(pair.fixture.daemon, "stats", NULL), "pools") == 1);
    pair_finish(&pair);
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void a_receiver_learns_the_sender_the_gaps_and_the_time(void **state)
{
    struct pair pair = pair_start(
        *state, CHANNEL_OPTIONS(.depth = 2, .when_full = POOLD_FULL_DROP_OLDEST, .timestamps = 1));
    poold_sender who;
    int64_t before = now_ns();
    endpoint_send_run(&pair.sender, 0, 5);
    int64_t after = now_ns();
    poold_message first = expect(&pair, 3, 0), second = expect(&pair, 4, 0);
    assert_true(first.sequence == 4 && second.sequence == 5);
    assert_true(before <= first.sent_ns && first.sent_ns <= second.sent_ns &&
                second.sent_ns <= after);
    assert_ok(poold_sender_info(pair.receiver.user.client, first.sender, &who));
    assert_string_equal(who.name, "sender");
    assert_int_equal(who.pid, getpid());
    assert_error(poold_sender_info(pair.receiver.user.client, 0, &who), POOLD_E_NOT_FOUND);
    pair_finish(&pair);
}

static void a_sender_keeps_a_reference_and_the_last_reader_takes_over(void **state)
{
    struct pair pair = pair_start(*state, CHANNEL_OPTIONS(.depth = 1));
    poold_client *sender = pair.sender.user.client, *receiver = pair.receiver.user.client;
    poold_message kept = numbered(&pair, 6, 4), got;
    kept.keep = 1;
    assert_ok(poold_send_message(pair.sender.channel, &kept, 0));
    assert_int_equal(poold_is_shared(sender, kept.slot.handle), 1);
    assert_error(poold_send_message(pair.sender.channel, &kept, 0), POOLD_E_TIMEOUT);
    assert_error(poold_take_over(sender, &kept.slot), POOLD_E_BUSY);
    assert_ok(poold_recv_message(pair.receiver.channel, &got, 0));
    assert_error(poold_take_over(receiver, &got.slot), POOLD_E_BUSY);
    assert_int_equal(number_read(&kept.slot), 6);
    endpoint_release(&pair.sender, &kept.slot);

    poold_handle reference = got.slot.handle;
    assert_ok(poold_take_over(receiver, &got.slot));
    assert_int_equal(poold_is_shared(receiver, got.slot.handle), 0);
    assert_int_equal(number_read(&got.slot), 6);
    number_write(&got.slot, 7);
    assert_ok(poold_take_over(receiver, &got.slot));
    assert_error(poold_release(receiver, reference), POOLD_E_DOUBLE_RELEASE);
    assert_int_equal(frames_stat(pair.fixture.daemon, "in_use"), 1);
    endpoint_release(&pair.receiver, &got.slot);
    pair_finish(&pair);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        EVERY_CHANNEL(a_header_goes_with_its_own_message_and_no_other),
        EVERY_CHANNEL(an_empty_message_takes_no_slot_and_keeps_its_place),
        EVERY_CHANNEL(a_receiver_learns_the_sender_the_gaps_and_the_time),
        EVERY_CHANNEL(a_sender_keeps_a_reference_and_the_last_reader_takes_over),
    };
    return RUN_TESTS(tests, argc, argv);
}
