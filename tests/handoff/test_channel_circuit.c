/* A circuit keeps every promise of a queue: however it ends, each message arrives once and in
 * order. One thread plays both ends where it can, so that the state at the end is known. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/src/slots/circuit_end.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/channel_fixture.h"
#include "tests/support/circuit_helpers.h"

#define SLOTS 16
#define DEPTH 8
#define LONG_RUN 264 /* over half of a circuit's entries */

struct stream {
    struct channel_fixture fixture;
    struct endpoint sender, receiver;
    uint64_t sent, received;
};

static void send_some(struct stream *stream, uint64_t count)
{
    endpoint_send_run(&stream->sender, stream->sent, count);
    stream->sent += count;
}

static void receive_all(struct stream *stream)
{
    endpoint_expect_run(&stream->receiver, stream->received, stream->sent - stream->received);
    stream->received = stream->sent;
    assert_empty(&stream->receiver);
}

/* Returns with the queue empty, and `count` slots idle in its circuit. */
static void run_until_circuit(struct stream *stream, size_t count)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    do {
        if (now_ms() > deadline)
            FAIL("the queue never got a circuit");
        for (int round = 0; round < 300; round++) {
            send_some(stream, count);
            receive_all(stream);
        }
    } while (cache_count(stream->sender.user) < count);
}

static struct stream stream_start(void)
{
    const char *channel = text_of("[channel line]\ndepth = %d", DEPTH);
    struct stream stream = {
        .fixture = {daemon_start_supervised("%s", frames_config("direct", SLOTS, channel)),
                    "direct"}};
    stream.sender = sender_open(stream.fixture, NULL);
    stream.receiver = receiver_open(stream.fixture, NULL);
    cache_await_first_sweep(stream.sender.user);
    run_until_circuit(&stream, DEPTH);
    return stream;
}

static void stream_finish(struct stream *stream)
{
    endpoint_close(&stream->sender);
    endpoint_close(&stream->receiver);
    channel_fixture_finish(stream->fixture);
}

static void a_circuit_keeps_the_depth_and_every_count(void **state)
{
    (void)state;
    struct stream stream = stream_start();
    poold_slot slots[DEPTH];
    size_t count = 0;
    uint64_t barriers = cache_barriers(stream.sender.user);
    run_until_circuit(&stream, DEPTH);
    assert_int_equal(cache_barriers(stream.sender.user), barriers);
    assert_ok(poold_acquire_many(stream.sender.user.pool, slots, DEPTH, 0));
    for (size_t i = 0; i < DEPTH; i++)
        number_write(&slots[i], stream.sent++);
    assert_ok(poold_send_many(stream.sender.channel, slots, DEPTH, 0, NULL));
    assert_error(endpoint_send(&stream.sender, 0, 0), POOLD_E_TIMEOUT);
    assert_ok(poold_recv_many(stream.receiver.channel, slots, 3, 0, &count));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(number_read(&slots[i]), stream.received++);
    assert_ok(poold_release_many(stream.receiver.user.client, slots, count));

    json_t *report = channel_report(stream.fixture);
    assert_int_at(report, "sent", stream.sent);
    assert_int_at(report, "received", stream.received);
    assert_int_at(report, "queued", DEPTH - 3);
    assert_int_equal(frames_stat(stream.fixture.daemon, "acquires"), stream.sent + 1);
    assert_int_equal(frames_stat(stream.fixture.daemon, "peak"), DEPTH + 1);
    poold_message message;
    assert_ok(poold_recv_message(stream.receiver.channel, &message, 0));
    assert_int_equal(message.sequence, ++stream.received);
    endpoint_release(&stream.receiver, &message.slot);
    receive_all(&stream);
    stream_finish(&stream);
}

static void a_run_of_sends_stops_at_the_first_that_cannot_go(void **why)
{
    struct stream stream = stream_start();
    poold_slot slots[4], run[4];
    size_t sent = 0;
    int error = POOLD_E_TIMEOUT;
    if (strcmp(*why, "no room") == 0)
        send_some(&stream, DEPTH - 2);
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        slots[i] = frames_await_slot(stream.sender.user);
        number_write(&slots[i], stream.sent + i);
        run[i] = slots[i];
    }
    if (strcmp(*why, "a slot that comes twice") == 0)
        run[2] = run[1], error = POOLD_E_DOUBLE_RELEASE;
    if (strcmp(*why, "too great a length") == 0)
        run[2].size = FRAME_SIZE + 1, error = POOLD_E_INVALID;
    assert_ok(poold_send_many(stream.sender.channel, run, 0, 0, NULL));
    assert_true(*circuit_word("line") && cache_has(stream.sender.user, run[1].handle));
    assert_error(poold_send_many(stream.sender.channel, run, COUNT_OF(run), 0, &sent), error);
    assert_int_equal(sent, 2);
    stream.sent += sent;
    receive_all(&stream);
    assert_ok(poold_release_many(stream.sender.user.client, slots + sent, 2));
    stream_finish(&stream);
}

static void die(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

/* The last slot of the array is on a page of its own, which ends the process in its last run. */
static void die_in_a_long_run(struct child *parent, void *fixture)
{
    (void)parent;
    struct endpoint sender = sender_open(*(struct channel_fixture *)fixture, NULL);
    struct endpoint receiver = receiver_open(*(struct channel_fixture *)fixture, NULL);
    size_t page = (size_t)getpagesize(), size = 4 * page;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && signal(SIGSEGV, die) != SIG_ERR);
    poold_slot *slots = (poold_slot *)(void *)(pages + size - page) - (LONG_RUN - 1);
    for (uint64_t number = 0;; number += LONG_RUN) {
        for (size_t i = 0; i < LONG_RUN; i++) {
            slots[i] = frames_await_slot(sender.user);
            number_write(&slots[i], number + i);
        }
        if (cache_count(sender.user) == LONG_RUN)
            require(mprotect(pages + size - page, page, PROT_NONE) == 0);
        assert_ok(poold_send_many(sender.channel, slots, LONG_RUN, 0, NULL));
        endpoint_expect_run(&receiver, number, LONG_RUN);
    }
}

/* Until it is committed, a run needs the old entries of its slots as well as the new ones. */
static void a_sender_that_dies_in_a_long_run_loses_no_slot(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, LONG_RUN, text_of("[channel line]\ndepth = %d", LONG_RUN));
    assert_int_equal(child_wait(child_start(die_in_a_long_run, &fixture)), 128 + SIGKILL);
    AWAIT(frames_stat(fixture.daemon, "clients") == 0);
    assert_int_equal(report_count(fixture.daemon, "leak") + channel_purge(fixture), LONG_RUN);
    assert_frames_drain(fixture.daemon, LONG_RUN);
    channel_fixture_finish(fixture);
}

/* The slot has an entry still, which says that the receiver has it. */
static void a_slot_cannot_join_the_circuit_that_it_was_evicted_from(void **state)
{
    (void)state;
    struct stream stream = stream_start();
    poold_slot slots[DEPTH];
    send_some(&stream, DEPTH);
    for (size_t i = 0; i < DEPTH; i++, stream.received++)
        assert_ok(endpoint_recv(&stream.receiver, &slots[i], 0));
    endpoint_release(&stream.receiver, &slots[DEPTH - 1]); /* out of turn, which evicts */
    send_some(&stream, 1);
    receive_all(&stream);
    assert_ok(poold_release_many(stream.receiver.user.client, slots, DEPTH - 1));
    stream_finish(&stream);
}

static void a_scribbled_channel_cannot_take_anothers_circuit(void **how)
{
    struct stream stream = stream_start();
    poold_channel *other = NULL;
    poold_slot slot;
    struct user user = frames_open(stream.fixture.daemon, "scribbler");
    assert_ok(poold_channel_open(user.client, "other", POOLD_RECV, &other));
    assert_ok(poold_release(user.client, frames_take(user, 's').handle));
    for (int round = 0; round < 2; round++) {
        run_until_circuit(&stream, DEPTH);
        send_some(&stream, 3);
        *circuit_word("other") = *circuit_word("line");
        if (strcmp(*how, "by the daemon") == 0)
            report(stream.fixture.daemon, "purge", value_of("{s:s}", "channel", "other"));
        assert_error(poold_recv(other, &slot, 0), POOLD_E_TIMEOUT);
        receive_all(&stream);
    }
    poold_disconnect(user.client);
    stream_finish(&stream);
}

static void *send_one(void *stream)
{
    send_some(stream, 1);
    return NULL;
}

static void disturb(struct stream *stream, const char *how)
{
    struct daemon *daemon = stream->fixture.daemon;
    pthread_t thread;
    if (strcmp(how, "a check") == 0) {
        assert_ledgers_sound(daemon);
    } else if (strcmp(how, "a restart") == 0) {
        daemon_restart(daemon, SIGKILL);
    } else if (strcmp(how, "another thread") == 0) {
        require(pthread_create(&thread, NULL, send_one, stream) == 0);
        pthread_join(thread, NULL);
    } else if (strcmp(how, "another sender") == 0) {
        struct endpoint other = sender_open(stream->fixture, NULL);
        endpoint_send_run(&other, stream->sent++, 1);
        endpoint_close(&other);
    } else if (strcmp(how, "a descriptor") == 0) {
        assert_true(is_readable(poold_channel_fd(stream->receiver.channel)));
    } else {
        struct user other = frames_open(daemon, "other");
        poold_slot slots[SLOTS - 5];
        child_pause(daemon->program->child);
        assert_ok(poold_acquire_many(other.pool, slots, COUNT_OF(slots), 0));
        assert_error(poold_try_acquire(other.pool, &(poold_slot){0}), POOLD_E_EXHAUSTED);
        child_resume(daemon->program->child);
        assert_ok(poold_release_many(other.client, slots, COUNT_OF(slots)));
        poold_disconnect(other.client);
    }
}

/* One slot is the receiver's, three are queued, one is the sender's, and the rest are idle. */
static void every_slot_keeps_its_state_when_the_circuit_ends(void **how)
{
    struct stream stream = stream_start();
    poold_slot received = {0}, resolved;
    send_some(&stream, 4);
    assert_ok(endpoint_recv(&stream.receiver, &received, 0));
    poold_slot unsent = frames_await_slot(stream.sender.user);
    assert_true(cache_count(stream.sender.user) >= DEPTH);
    disturb(&stream, *how);

    assert_ok(poold_resolve(stream.receiver.user.client, received.handle, &resolved));
    assert_int_equal(number_read(&resolved), stream.received++);
    endpoint_release(&stream.receiver, &received);
    number_write(&unsent, stream.sent++);
    assert_ok(poold_send_slot(stream.sender.channel, &unsent, 0));
    receive_all(&stream);
    assert_int_equal(report_count(stream.fixture.daemon, "double_release"), 0);
    stream_finish(&stream);
}

static void misuse_on_a_circuit_is_reported_with_its_lines(void **state)
{
    (void)state;
    struct stream stream = stream_start();
    poold_client *receiver = stream.receiver.user.client;
    const char *sites[4] = {0};
    poold_slot slot = {0}, got = {0};
    /* A site's first call is a slow one, so the last round is the one that counts. */
    for (int round = 0; round < 2; round++) {
        run_until_circuit(&stream, DEPTH);
        sites[0] = SITE(poold_acquire(stream.sender.user.pool, &slot, 0), 0);
        sites[1] = SITE(poold_send_slot(stream.sender.channel, &slot, 0), 0);
        sites[2] = SITE(poold_recv(stream.receiver.channel, &got, 0), 0);
        sites[3] = SITE(poold_release(receiver, got.handle), 0);
    }
    assert_true(cache_count(stream.sender.user) >= DEPTH);
    assert_error(poold_release(receiver, got.handle), POOLD_E_DOUBLE_RELEASE);
    json_t *event = value_only(report_events(stream.fixture.daemon, "double_release"));
    assert_actor(event, "acquired", "sender", sites[0]);
    assert_actor(event, "sent", "sender", sites[1]);
    assert_actor(event, "received", "receiver", sites[2]);
    assert_actor(event, "released", "receiver", sites[3]);

    run_until_circuit(&stream, DEPTH);
    slot = frames_await_slot(stream.sender.user);
    number_write(&slot, stream.sent++);
    assert_ok(poold_send_slot(stream.sender.channel, &slot, 0));
    assert_error(poold_send_slot(stream.sender.channel, &slot, 0), POOLD_E_DOUBLE_RELEASE);
    receive_all(&stream);
    stream_finish(&stream);
}

static void send_until_killed(struct child *parent, void *fixture)
{
    struct endpoint sender = sender_open(*(struct channel_fixture *)fixture, NULL);
    (void)parent;
    for (uint64_t number = 0;; number++) {
        poold_slot slot = frames_await_slot(sender.user);
        number_write(&slot, number);
        while (poold_send_slot(sender.channel, &slot, 0) == POOLD_E_TIMEOUT)
            sched_yield();
    }
}

static void a_stream_between_processes_survives_evictions_sleeps_and_a_kill(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, 256, "[channel line]\ndepth = 128");
    struct endpoint receiver = receiver_open(fixture, CHANNEL_OPTIONS(.report_no_sender = 1));
    struct child *sender = child_start(send_until_killed, &fixture);
    int64_t deadline = now_ms() + AWAIT_MS;
    poold_slot slot = {0};
    uint64_t number = 0;
    int error = 0;
    for (int circuits = 0; !error; number++) {
        bool is_in_circuit = number % 1000 == 0 && cache_count(receiver.user);
        if (is_in_circuit && ++circuits % 2)
            assert_ledgers_sound(fixture.daemon);
        if (circuits == 6 && sender->pid)
            child_kill(sender);
        assert_true(number % 1000 || now_ms() < deadline);
        while ((error = endpoint_recv(&receiver, &slot, sender->pid ? 0 : -1)) == POOLD_E_TIMEOUT)
            sched_yield();
        if (!error) {
            assert_int_equal(number_read(&slot), number);
            endpoint_release(&receiver, &slot);
        }
    }
    assert_error(error, POOLD_E_NO_SENDER);
    assert_int_equal(channel_stat(fixture, "sent"), number - 1);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void *receive_asleep(void *argument)
{
    struct stream *stream = argument;
    poold_slot slot = {0};
    assert_ok(endpoint_recv(&stream->receiver, &slot, AWAIT_MS));
    assert_int_equal(number_read(&slot), stream->received++);
    endpoint_release(&stream->receiver, &slot);
    return NULL;
}

static void a_receiver_that_goes_to_sleep_ends_the_circuit(void **state)
{
    (void)state;
    struct stream stream = stream_start();
    assert_error(endpoint_recv(&stream.receiver, &(poold_slot){0}, 1), POOLD_E_TIMEOUT);
    assert_int_equal(cache_count(stream.sender.user), 0);
    run_until_circuit(&stream, DEPTH);
    pthread_t thread;
    require(pthread_create(&thread, NULL, receive_asleep, &stream) == 0);
    AWAIT(cache_count(stream.sender.user) == 0);
    send_some(&stream, 1);
    pthread_join(thread, NULL);
    stream_finish(&stream);
}

/* A sender names its circuit before it looks for another that is sending into the ring. This takes
 * a circuit's first message back, as if its sender had been stopped between the two. */
static void a_poll_finds_what_went_into_the_ring_as_the_circuit_opened(void **state)
{
    (void)state;
    struct stream stream = stream_start();
    const struct poold_end_ *end = &pool_own(stream.sender.user.pool)->inlined.circuit.sending;
    int64_t deadline = now_ms() + AWAIT_MS;
    for (bool is_new = false; !is_new;) {
        assert_ledgers_sound(stream.fixture.daemon);
        do {
            assert_true(now_ms() < deadline);
            receive_all(&stream);
            send_some(&stream, 1);
        } while (sender_sent(end->word) != 1);
        child_pause(stream.fixture.daemon->program->child);
        if (!(is_new = gate_is_open(&end_circuit(end)->gate)))
            child_resume(stream.fixture.daemon->program->child);
    }
    poold_handle taken_back =
        end_way(end)->entries[0].handle - stream.sender.user.pool->ledger.generation_unit;
    end_way(end)->entries[0].stamp = 0;
    end_way(end)->sender_word = 0;
    stream.sent--;
    assert_empty(&stream.receiver); /* which joins */

    uint64_t name = atomic_exchange(circuit_word("line"), 0); /* the other has looked already */
    poold_slot slot = frames_await_slot(stream.sender.user);
    number_write(&slot, stream.sent++);
    assert_ok(poold_send_slot(stream.sender.channel, &slot, 0));
    *circuit_word("line") = name;
    int error = endpoint_recv(&stream.receiver, &slot, 0);
    child_resume(stream.fixture.daemon->program->child);
    assert_ok(error);
    endpoint_release(&stream.receiver, &slot);
    assert_ok(poold_release(stream.sender.user.client, taken_back));
    stream_finish(&stream);
}

/* A pool has 8 circuits. */
static void senders_that_stay_connected_do_not_use_up_the_circuits(void **state)
{
    (void)state;
    struct stream stream = stream_start();
    poold_client *earlier[9];
    for (size_t i = 0; i < COUNT_OF(earlier); i++) {
        poold_channel_close(stream.sender.channel);
        earlier[i] = stream.sender.user.client;
        stream.sender = sender_open(stream.fixture, NULL);
        run_until_circuit(&stream, DEPTH);
    }
    for (size_t i = 0; i < COUNT_OF(earlier); i++)
        poold_disconnect(earlier[i]);
    stream_finish(&stream);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_circuit_keeps_the_depth_and_every_count),
        TEST_WITH(every_slot_keeps_its_state_when_the_circuit_ends, "a check"),
        TEST_WITH(every_slot_keeps_its_state_when_the_circuit_ends, "a restart"),
        TEST_WITH(every_slot_keeps_its_state_when_the_circuit_ends, "another thread"),
        TEST_WITH(every_slot_keeps_its_state_when_the_circuit_ends, "another sender"),
        TEST_WITH(every_slot_keeps_its_state_when_the_circuit_ends, "a descriptor"),
        TEST_WITH(every_slot_keeps_its_state_when_the_circuit_ends, "a client that needs the idle"),
        TEST_WITH(a_run_of_sends_stops_at_the_first_that_cannot_go, "no room"),
        TEST_WITH(a_run_of_sends_stops_at_the_first_that_cannot_go, "a slot that comes twice"),
        TEST_WITH(a_run_of_sends_stops_at_the_first_that_cannot_go, "too great a length"),
        TEST_WITH(a_sender_that_dies_in_a_long_run_loses_no_slot, "direct"),
        TEST(a_slot_cannot_join_the_circuit_that_it_was_evicted_from),
        TEST_WITH(a_scribbled_channel_cannot_take_anothers_circuit, "by the daemon"),
        TEST_WITH(a_scribbled_channel_cannot_take_anothers_circuit, "by a receiver"),
        TEST(misuse_on_a_circuit_is_reported_with_its_lines),
        TEST_WITH(a_stream_between_processes_survives_evictions_sleeps_and_a_kill, "direct"),
        TEST(a_receiver_that_goes_to_sleep_ends_the_circuit),
        TEST(a_poll_finds_what_went_into_the_ring_as_the_circuit_opened),
        TEST(senders_that_stay_connected_do_not_use_up_the_circuits),
    };
    return RUN_TESTS(tests, argc, argv);
}
