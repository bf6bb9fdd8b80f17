/* Queues: each slot to one receiver, in order for each sender, and what happens when one is full.
 */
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
    struct line line = line_start(*state, 32, "");
    struct end sender = line_sender(line, NULL), receiver = line_receiver(line, NULL);
    assert_empty(&receiver);
    end_send_run(&sender, UINT64_MAX - 16, 16);
    assert_int_equal(life_state(line.daemon, "queued"), 16);
    assert_ledgers_sound(line.daemon);
    assert_error(end_send(&sender, 0, 0), POOLD_E_TIMEOUT);
    end_expect_run(&receiver, UINT64_MAX - 16, 16);
    assert_empty(&receiver);
    end_leave(&sender);
    end_leave(&receiver);
    assert_length_at(report_events(line.daemon, NULL), "", 0);
    line_finish(line);
}

static void a_full_queue_waits_or_fails_and_the_sender_keeps_the_slot(void **state)
{
    struct line line = line_start(*state, 8, "");
    struct end sender = line_sender(line, HOW(.depth = 2));
    end_send_run(&sender, 0, 2);
    int64_t start = now_ms();
    assert_error(end_send(&sender, 2, BRIEF_MS), POOLD_E_TIMEOUT);
    assert_true(now_ms() - start >= BRIEF_MS - 1);

    struct end receiver = line_receiver(line, HOW(.when_full = POOLD_FULL_FAIL));
    assert_error(end_send(&sender, 2, -1), POOLD_E_FULL);
    end_expect_run(&receiver, 0, 1);
    end_send_run(&sender, 2, 1);
    end_expect_run(&receiver, 1, 2);
    assert_int_equal(end_dropped(&receiver), 0);
    end_leave(&sender);
    end_leave(&receiver);
    line_finish(line);
}

static void drop_oldest_keeps_the_newest_and_counts_the_rest(void **state)
{
    struct line line = line_start(*state, 4, "");
    struct end sender = line_sender(line, HOW(.depth = 3, .when_full = POOLD_FULL_DROP_OLDEST));
    end_send_run(&sender, 0, 10);
    struct end receiver = line_receiver(line, NULL);
    end_send_run(&sender, 10, RING_CELLS);
    assert_int_equal(frames_stat(line.daemon, "in_use"), 3);
    end_expect_run(&receiver, RING_CELLS + 7, 3);
    assert_empty(&receiver);
    assert_int_equal(end_dropped(&receiver), RING_CELLS);
    json_t *channel = line_report(line);
    assert_int_at(channel, "sent", RING_CELLS + 10);
    assert_int_at(channel, "dropped", RING_CELLS + 7);
    assert_int_at(channel, "received", 3);
    end_leave(&sender);
    end_leave(&receiver);
    line_finish(line);
}

static void the_greatest_depth_can_be_filled(void **state)
{
    (void)state;
    struct line line = line_start("direct", 16400, "");
    struct end sender = line_sender(line, HOW(.depth = 16384));
    struct end receiver = line_receiver(line, NULL);
    for (int lap = 0; lap < 5; lap++) {
        end_send_run(&sender, 0, 16384);
        assert_error(end_send(&sender, 0, 0), POOLD_E_TIMEOUT);
        assert_ledgers_sound(line.daemon);
        end_expect_run(&receiver, 0, 16384);
    }
    end_leave(&sender);
    end_leave(&receiver);
    line_finish(line);
}

/* Shared with the children. */
static struct crowd {
    struct line line;
    struct end sender, receiver; /* for threads */
    atomic_uint next_sender;
    atomic_uchar deliveries[SENDERS][EACH];
} * crowd;

static void *send_all(void *end)
{
    uint64_t sender = atomic_fetch_add(&crowd->next_sender, 1);
    for (uint64_t i = 0; i < EACH; i++)
        assert_ok(end_send(end, sender * EACH + i, AWAIT_MS));
    return NULL;
}

static void *receive_all(void *end)
{
    uint64_t least[SENDERS] = {0};
    poold_slot slot;
    int error;
    while (!(error = end_recv(end, &slot, AWAIT_MS))) {
        uint64_t number = number_read(&slot);
        assert_true(number / EACH < SENDERS && number >= least[number / EACH]);
        least[number / EACH] = number + 1;
        atomic_fetch_add(&crowd->deliveries[number / EACH][number % EACH], 1);
        end_release(end, &slot);
    }
    assert_error(error, POOLD_E_NO_SENDER);
    return NULL;
}

static void sending_process(struct child *parent, void *route)
{
    (void)parent;
    struct end end = line_sender((struct line){crowd->line.daemon, route}, NULL);
    send_all(&end);
    end_leave(&end);
}

static void receiving_process(struct child *parent, void *route)
{
    struct end end =
        line_receiver((struct line){crowd->line.daemon, route}, HOW(.report_no_sender = 1));
    child_post(parent, 0);
    receive_all(&end);
    end_leave(&end);
}

static void crowd_start(const char *mode)
{
    crowd = mmap(NULL, sizeof *crowd, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(crowd != MAP_FAILED);
    crowd->line = line_start(mode, 24, "[channel line]\ndepth = 8");
    crowd->sender = line_sender(crowd->line, NULL);
}

static void crowd_finish(void)
{
    for (size_t sender = 0; sender < SENDERS; sender++)
        for (size_t i = 0; i < EACH; i++)
            assert_int_equal(crowd->deliveries[sender][i], 1);
    assert_int_equal(line_stat(crowd->line, "received"), SENDERS * EACH);
    assert_length_at(report_events(crowd->line.daemon, NULL), "", 0);
    line_finish(crowd->line);
    munmap(crowd, sizeof *crowd);
}

static void library_and_plain_processes_share_one_queue(void **state)
{
    struct child *senders[SENDERS], *receivers[RECEIVERS];
    crowd_start(*state);
    for (size_t i = 0; i < RECEIVERS; i++)
        child_take(receivers[i] = child_start(receiving_process, i ? "" : "plain receiver"));
    for (size_t i = 0; i < SENDERS; i++)
        senders[i] = child_start(sending_process, i ? "" : "plain sender");
    for (size_t i = 0; i < SENDERS; i++)
        child_join(senders[i]);
    end_leave(&crowd->sender);
    for (size_t i = 0; i < RECEIVERS; i++)
        child_join(receivers[i]);
    crowd_finish();
}

static void threads_share_the_two_ends(void **state)
{
    pthread_t senders[SENDERS], receivers[RECEIVERS];
    crowd_start(*state);
    crowd->receiver = line_receiver(crowd->line, HOW(.report_no_sender = 1));
    for (size_t i = 0; i < RECEIVERS; i++)
        require(pthread_create(&receivers[i], NULL, receive_all, &crowd->receiver) == 0);
    for (size_t i = 0; i < SENDERS; i++)
        require(pthread_create(&senders[i], NULL, send_all, &crowd->sender) == 0);
    for (size_t i = 0; i < SENDERS; i++)
        pthread_join(senders[i], NULL);
    end_leave(&crowd->sender);
    for (size_t i = 0; i < RECEIVERS; i++)
        pthread_join(receivers[i], NULL);
    end_leave(&crowd->receiver);
    crowd_finish();
}

static void batches_go_in_order_until_one_fails(void **state)
{
    static poold_slot slots[1500], got[1500];
    struct line line = line_start(*state, 1500, "");
    struct end sender = line_sender(line, HOW(.depth = 1200)), receiver = line_receiver(line, NULL);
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
    end_leave(&sender);
    end_leave(&receiver);
    line_finish(line);
}

static void a_burst_that_never_ends_holds_no_receiver_up(void **state)
{
    (void)state;
    struct line line = line_start("direct", 8, "");
    struct end sender = line_sender(line, NULL), receiver = line_receiver(line, NULL);
    struct channel_header *header = (void *)procfs_find_mapping("poold-channel:line").start;
    struct ring_header *ring = (void *)(header + 1);
    poold_slot got[4];
    size_t count = 0;
    end_send_run(&sender, 0, 3);
    ring->burst = 1; /* as a sender leaves it that is killed after three cells */
    assert_ok(poold_recv_many(receiver.channel, got, 4, 0, &count));
    assert_int_equal(count, 3);
    assert_int_equal(ring->burst, 0);
    assert_ok(poold_release_many(receiver.user.client, got, count));
    end_leave(&sender);
    end_leave(&receiver);
    line_finish(line);
}

static void a_plain_batch_says_how_many_went(void **state)
{
    struct line line = line_start(text_of("%s plain sender plain receiver", (char *)*state), 8, "");
    struct end sender = line_sender(line, HOW(.depth = 3)), receiver = line_receiver(line, NULL);
    json_t *messages = value_of("[]");
    for (int i = 0; i < 5; i++)
        json_array_append(messages, handle_named(session_take(sender.session)));
    json_t *error = wire_refused(sender.session.wire, "send",
                                 end_named(&sender, value_of("{s:O}", "slots", messages)));
    assert_text_at(error, "code", "timeout");
    assert_int_at(error, "sent", 3);
    wire_call(sender.session.wire, "release", json_array_get(messages, 3));

    json_t *got = wire_call(receiver.session.wire, "recv",
                            end_named(&receiver, value_of("{s:i}", "count", 1024)));
    assert_length_at(got, "slots", 3);
    assert_text_at(got, "slots.2.pool", "frames");
    assert_int_at(got, "slots.2.size", FRAME_SIZE);
    assert_int_at(got, "slots.2.tag", 0);
    assert_absent(got, "slots.2.shared");
    end_leave(&sender);
    end_leave(&receiver);
    line_finish(line);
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
