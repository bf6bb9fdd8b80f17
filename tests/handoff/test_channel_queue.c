/* Tests queues: each slot goes to one receiver, in its sender's order, and a full queue follows its
 * policy. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "proto/channel/channel.h"
#include "tests/support/channel_fixture.h"
#include "tests/support/procfs.h"

#define RING_CELLS 2048
#define SENDERS 3
#define RECEIVERS 3
#define EACH 2500

static void slots_arrive_in_order_with_their_length_and_tag(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 32, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    assert_empty(&receiver);
    endpoint_send_run(&sender, UINT64_MAX - 16, 16);
    assert_int_equal(frames_count_state(fixture.daemon, "queued"), 16);
    assert_ledgers_sound(fixture.daemon);
    assert_error(endpoint_send(&sender, 0, 0), POOLD_E_TIMEOUT);
    endpoint_expect_run(&receiver, UINT64_MAX - 16, 16);
    assert_empty(&receiver);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    assert_length_at(report_events(fixture.daemon, NULL), "", 0);
    channel_fixture_finish(fixture);
}

static void a_full_queue_waits_or_fails_and_the_sender_keeps_the_slot(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.depth = 2));
    endpoint_send_run(&sender, 0, 2);
    int64_t start = now_ms();
    assert_error(endpoint_send(&sender, 2, BRIEF_MS), POOLD_E_TIMEOUT);
    assert_true(now_ms() - start >= BRIEF_MS - 1);

    struct endpoint receiver =
        receiver_open(fixture, CHANNEL_OPTIONS(.when_full = POOLD_FULL_FAIL));
    assert_error(endpoint_send(&sender, 2, -1), POOLD_E_FULL);
    endpoint_expect_run(&receiver, 0, 1);
    endpoint_send_run(&sender, 2, 1);
    endpoint_expect_run(&receiver, 1, 2);
    assert_int_equal(endpoint_dropped(&receiver), 0);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void drop_oldest_keeps_the_newest_and_counts_the_rest(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint sender =
        sender_open(fixture, CHANNEL_OPTIONS(.depth = 3, .when_full = POOLD_FULL_DROP_OLDEST));
    endpoint_send_run(&sender, 0, 10);
    struct endpoint receiver = receiver_open(fixture, NULL);
    endpoint_send_run(&sender, 10, RING_CELLS);
    assert_int_equal(frames_stat(fixture.daemon, "in_use"), 3);
    endpoint_expect_run(&receiver, RING_CELLS + 7, 3);
    assert_empty(&receiver);
    assert_int_equal(endpoint_dropped(&receiver), RING_CELLS);
    json_t *channel = channel_report(fixture);
    assert_int_at(channel, "sent", RING_CELLS + 10);
    assert_int_at(channel, "dropped", RING_CELLS + 7);
    assert_int_at(channel, "received", 3);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void the_greatest_depth_can_be_filled(void **state)
{
    (void)state;
    struct channel_fixture fixture = channel_fixture_start("direct", 16400, "");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.depth = 16384));
    struct endpoint receiver = receiver_open(fixture, NULL);
    for (int lap = 0; lap < 5; lap++) {
        endpoint_send_run(&sender, 0, 16384);
        assert_error(endpoint_send(&sender, 0, 0), POOLD_E_TIMEOUT);
        assert_ledgers_sound(fixture.daemon);
        endpoint_expect_run(&receiver, 0, 16384);
    }
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

/* This is shared with the child processes. */
static struct shared {
    struct channel_fixture fixture;
    struct endpoint sender, receiver; /* for threads */
    atomic_uint next_sender;
    atomic_uchar deliveries[SENDERS][EACH];
} * shared;

static void *send_all(void *end)
{
    uint64_t sender = atomic_fetch_add(&shared->next_sender, 1);
    for (uint64_t i = 0; i < EACH; i++)
        assert_ok(endpoint_send(end, sender * EACH + i, AWAIT_MS));
    return NULL;
}

static void *receive_all(void *end)
{
    uint64_t least[SENDERS] = {0};
    poold_slot slot;
    int error;
    while (!(error = endpoint_recv(end, &slot, AWAIT_MS))) {
        uint64_t number = number_read(&slot);
        assert_true(number / EACH < SENDERS && number >= least[number / EACH]);
        least[number / EACH] = number + 1;
        atomic_fetch_add(&shared->deliveries[number / EACH][number % EACH], 1);
        endpoint_release(end, &slot);
    }
    assert_error(error, POOLD_E_NO_SENDER);
    return NULL;
}

static void sending_process(struct child *parent, void *route)
{
    (void)parent;
    struct endpoint end =
        sender_open((struct channel_fixture){shared->fixture.daemon, route}, NULL);
    send_all(&end);
    endpoint_close(&end);
}

static void receiving_process(struct child *parent, void *route)
{
    struct endpoint end = receiver_open((struct channel_fixture){shared->fixture.daemon, route},
                                        CHANNEL_OPTIONS(.report_no_sender = 1));
    child_post(parent, 0);
    receive_all(&end);
    endpoint_close(&end);
}

static void shared_start(const char *mode)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
    shared->fixture = channel_fixture_start(mode, 24, "[channel line]\ndepth = 8");
    shared->sender = sender_open(shared->fixture, NULL);
}

static void shared_finish(void)
{
    for (size_t sender = 0; sender < SENDERS; sender++)
        for (size_t i = 0; i < EACH; i++)
            assert_int_equal(shared->deliveries[sender][i], 1);
    assert_int_equal(channel_stat(shared->fixture, "received"), SENDERS * EACH);
    assert_length_at(report_events(shared->fixture.daemon, NULL), "", 0);
    channel_fixture_finish(shared->fixture);
    munmap(shared, sizeof *shared);
}

static void library_and_plain_processes_share_one_queue(void **state)
{
    struct child *senders[SENDERS], *receivers[RECEIVERS];
    shared_start(*state);
    for (size_t i = 0; i < RECEIVERS; i++)
        child_take(receivers[i] = child_start(receiving_process, i ? "" : "plain receiver"));
    for (size_t i = 0; i < SENDERS; i++)
        senders[i] = child_start(sending_process, i ? "" : "plain sender");
    for (size_t i = 0; i < SENDERS; i++)
        child_join(senders[i]);
    endpoint_close(&shared->sender);
    for (size_t i = 0; i < RECEIVERS; i++)
        child_join(receivers[i]);
    shared_finish();
}

static void threads_share_the_two_ends(void **state)
{
    pthread_t senders[SENDERS], receivers[RECEIVERS];
    shared_start(*state);
    shared->receiver = receiver_open(shared->fixture, CHANNEL_OPTIONS(.report_no_sender = 1));
    for (size_t i = 0; i < RECEIVERS; i++)
        require(pthread_create(&receivers[i], NULL, receive_all, &shared->receiver) == 0);
    for (size_t i = 0; i < SENDERS; i++)
        require(pthread_create(&senders[i], NULL, send_all, &shared->sender) == 0);
    for (size_t i = 0; i < SENDERS; i++)
        pthread_join(senders[i], NULL);
    endpoint_close(&shared->sender);
    for (size_t i = 0; i < RECEIVERS; i++)
        pthread_join(receivers[i], NULL);
    endpoint_close(&shared->receiver);
    shared_finish();
}

static void batches_go_in_order_until_one_fails(void **state)
{
    static poold_slot slots[1500], got[1500];
    struct channel_fixture fixture = channel_fixture_start(*state, 1500, "");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.depth = 1200)),
                    receiver = receiver_open(fixture, NULL);
    assert_ok(poold_acquire_many(sender.user.pool, slots, 1500, 0));
    for (size_t i = 0; i < 1500; i++)
        number_write(&slots[i], i);
    size_t count = 1;
    assert_ok(poold_send_many(sender.channel, slots, 0, 0, &count));
    assert_int_equal(count, 0);
    assert_error(poold_send_many(sender.channel, slots, 1500, 1, &count), POOLD_E_TIMEOUT);
    assert_int_equal(count, 1200);
    assert_ok(poold_recv_many(receiver.channel, got, 7, 0, &count));
    assert_int_equal(count, 7);
    assert_ok(poold_recv_many(receiver.channel, got + 7, 1493, -1, &count));
    assert_int_equal(count, 1193);

    slots[1203].size = FRAME_SIZE + 1;
    assert_error(poold_send_many(sender.channel, slots + 1200, 300, 0, &count), POOLD_E_INVALID);
    assert_int_equal(count, 3);
    assert_ok(poold_release_many(sender.user.client, slots + 1203, 297));
    assert_ok(poold_recv_many(receiver.channel, got + 1200, 300, 0, &count));
    assert_int_equal(count, 3);
    for (size_t i = 0; i < 1203; i++)
        assert_int_equal(number_read(&got[i]), i);
    assert_error(poold_recv_many(receiver.channel, slots, 5, 0, &count), POOLD_E_TIMEOUT);
    assert_int_equal(count, 0);
    assert_ok(poold_release_many(receiver.user.client, got, 1203));
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void a_burst_that_never_ends_holds_no_receiver_up(void **state)
{
    (void)state;
    struct channel_fixture fixture = channel_fixture_start("direct", 8, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    struct channel_header *header = (void *)procfs_find_mapping("poold-channel:line").start;
    struct ring_header *ring = (void *)(header + 1);
    poold_slot got[4];
    size_t count = 0;
    endpoint_send_run(&sender, 0, 3);
    /* A sender that is killed after three cells leaves the ring like this. */
    ring->burst = 1;
    assert_ok(poold_recv_many(receiver.channel, got, 4, 0, &count));
    assert_int_equal(count, 3);
    assert_int_equal(ring->burst, 0);
    assert_ok(poold_release_many(receiver.user.client, got, count));
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void a_plain_batch_says_how_many_went(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(text_of("%s plain sender plain receiver", (char *)*state), 8, "");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.depth = 3)),
                    receiver = receiver_open(fixture, NULL);
    json_t *messages = value_of("[]");
    for (int i = 0; i < 5; i++)
        json_array_append(messages, handle_named(session_take(sender.session)));
    json_t *error = wire_refused(sender.session.wire, "send",
                                 endpoint_named(&sender, value_of("{s:O}", "slots", messages)));
    assert_text_at(error, "code", "timeout");
    assert_int_at(error, "sent", 3);
    wire_call(sender.session.wire, "release", json_array_get(messages, 3));

    json_t *got = wire_call(receiver.session.wire, "recv",
                            endpoint_named(&receiver, value_of("{s:i}", "count", 1024)));
    assert_length_at(got, "slots", 3);
    assert_text_at(got, "slots.2.pool", "frames");
    assert_int_at(got, "slots.2.size", FRAME_SIZE);
    assert_int_at(got, "slots.2.tag", 0);
    assert_absent(got, "slots.2.shared");
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_ALL_ROUTES(slots_arrive_in_order_with_their_length_and_tag),
        TEST_ALL_ROUTES(a_full_queue_waits_or_fails_and_the_sender_keeps_the_slot),
        TEST_ALL_ROUTES(drop_oldest_keeps_the_newest_and_counts_the_rest),
        TEST(the_greatest_depth_can_be_filled),
        TEST_BOTH_MODES(library_and_plain_processes_share_one_queue),
        TEST_BOTH_MODES(threads_share_the_two_ends),
        TEST_BOTH_MODES(batches_go_in_order_until_one_fails),
        TEST(a_burst_that_never_ends_holds_no_receiver_up),
        TEST_BOTH_MODES(a_plain_batch_says_how_many_went),
    };
    return RUN_TESTS(tests, argc, argv);
}
