/* Tests waiting for a slot: timeouts, wake-ups, order, signals, and waiters that die or are
 * stopped. */
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "proto/ledger/ledger.h"
#include "tests/support/frames_fixture.h"

#include <poolclient_inline.h>

struct request {
    const struct daemon *daemon;
    size_t count;
};

static void ignore_signal(int number)
{
    (void)number;
}

/* Posts the result of its acquire, and releases when it is told to. */
static void wait_for_slots(struct child *parent, void *context)
{
    const struct request *request = context;
    signal(SIGUSR1, ignore_signal);
    struct user user = frames_open(request->daemon, "waiter");
    poold_slot slots[4];
    int error = request->count == 1 ? poold_acquire(user.pool, slots, -1)
                                    : poold_acquire_many(user.pool, slots, request->count, -1);
    signal(SIGUSR1, SIG_IGN);
    child_post(parent, (uint64_t)-error);
    child_take(parent);
    if (!error)
        assert_ok(poold_release_many(user.client, slots, request->count));
    poold_disconnect(user.client);
}

static struct child *waiter_start(const struct daemon *daemon, size_t count)
{
    int64_t before = frames_stat(daemon, "waiters");
    struct child *waiter = child_start(wait_for_slots, &(struct request){daemon, count});
    AWAIT(frames_stat(daemon, "waiters") == before + 1);
    return waiter;
}

static void waiter_finish(struct child *waiter, int expected)
{
    assert_int_equal(child_take(waiter), -expected);
    child_post(waiter, 0);
    child_join(waiter);
}

static void a_timeout_runs_its_length_and_ends_in_exhaustion(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 0), none;
    assert_error(poold_try_acquire(user.pool, &none), POOLD_E_EXHAUSTED);
    assert_error(poold_acquire(user.pool, &none, 0), POOLD_E_EXHAUSTED);

    int64_t start = now_ms();
    assert_error(poold_acquire(user.pool, &none, 150), POOLD_E_EXHAUSTED);
    assert_true(now_ms() - start >= 148);
    assert_contains(poold_last_error(), "frames");
    assert_int_equal(frames_stat(daemon, "waiters"), 0);
    assert_ok(poold_release(user.client, slot.handle));
    assert_frames_drain(daemon, 1);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_wait_may_outlast_the_request_timeout(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    poold_connect_options options = {
        .size = sizeof options, .socket_path = daemon->socket, .request_timeout_ms = 700};
    poold_client *client;
    poold_pool *pool;
    poold_slot none;
    assert_ok(poold_connect_with(&options, &client));
    assert_ok(poold_open(client, "frames", &pool));
    assert_error(poold_acquire(pool, &none, 900), POOLD_E_EXHAUSTED);
    poold_disconnect(client);
    frames_holder_finish(holder);
    daemon_stop(daemon);
}

static void a_release_wakes_a_waiter(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    struct child *waiter = waiter_start(daemon, 1);
    frames_holder_finish(holder);
    waiter_finish(waiter, 0);
    daemon_stop(daemon);
}

static void a_holders_death_wakes_a_waiter(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct child *holder = frames_holder(daemon, "holder", 2);
    struct child *waiter = waiter_start(daemon, 2);
    child_kill(holder);
    waiter_finish(waiter, 0);
    daemon_stop(daemon);
}

static void a_batch_waits_for_all_and_holds_none_meanwhile(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 3, "");
    struct child *first = frames_holder(daemon, "first", 2);
    struct child *second = frames_holder(daemon, "second", 1);
    struct child *waiter = waiter_start(daemon, 3);
    frames_holder_finish(first);
    AWAIT(frames_stat(daemon, "in_use") == 1);
    assert_false(is_readable(waiter->in));
    frames_holder_finish(second);
    waiter_finish(waiter, 0);
    daemon_stop(daemon);
}

static void batches_that_compete_are_all_served(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct child *holder = frames_holder(daemon, "holder", 4);
    struct child *waiters[4];
    for (int i = 0; i < 4; i++) {
        waiters[i] = waiter_start(daemon, 3);
        child_post(waiters[i], 0);
    }
    frames_holder_finish(holder);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(child_take(waiters[i]), 0);
        child_join(waiters[i]);
    }
    assert_frames_drain(daemon, 4);
    daemon_stop(daemon);
}

static void brokered_waiters_are_served_in_order(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    struct child *waiters[6];
    for (int i = 0; i < 6; i++)
        waiters[i] = waiter_start(daemon, 1);
    frames_holder_finish(holder);
    for (int i = 0; i < 6; i++)
        waiter_finish(waiters[i], 0);
    daemon_stop(daemon);
}

static void a_brokered_batch_is_not_overtaken(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 2, "");
    struct child *first = frames_holder(daemon, "first", 1);
    struct child *second = frames_holder(daemon, "second", 1);
    struct child *batch = waiter_start(daemon, 2);
    struct child *single = waiter_start(daemon, 1);
    frames_holder_finish(first);
    assert_int_equal(frames_stat(daemon, "waiters"), 2);
    frames_holder_finish(second);
    waiter_finish(batch, 0);
    waiter_finish(single, 0);
    daemon_stop(daemon);
}

static void the_next_waiter_is_served_when_one_dies(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    struct child *doomed = waiter_start(daemon, 1);
    struct child *next = waiter_start(daemon, 1);
    child_kill(doomed);
    frames_holder_finish(holder);
    waiter_finish(next, 0);
    AWAIT(frames_stat(daemon, "waiters") == 0);
    assert_frames_drain(daemon, 1);
    daemon_stop(daemon);
}

static void a_dead_batch_no_longer_blocks_the_queue(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct child *first = frames_holder(daemon, "first", 1);
    struct child *second = frames_holder(daemon, "second", 1);
    struct child *batch = waiter_start(daemon, 2);
    struct child *single = waiter_start(daemon, 1);
    frames_holder_finish(first);
    child_kill(batch);
    waiter_finish(single, 0);
    frames_holder_finish(second);
    daemon_stop(daemon);
}

static void a_stopped_direct_waiter_delays_nobody(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    struct child *stopped = waiter_start(daemon, 1);
    struct child *next = waiter_start(daemon, 1);
    child_pause(stopped);
    frames_holder_finish(holder);
    waiter_finish(next, 0);
    child_resume(stopped);
    waiter_finish(stopped, 0);
    daemon_stop(daemon);
}

/* A waiter's recheck would hide a wake that never came, so this watches the futex. */
static void a_release_on_the_fast_path_wakes_the_futex(void **how)
{
    struct daemon *daemon = frames_start("direct", 2, "");
    struct user user = frames_open(daemon, "user");
    const struct ledger_header *header = (void *)((struct poold_fast_ *)(void *)user.pool)->header;
    poold_slot slots[2];
    /* A site's first call is a slow one. A waiter for two leaves the marker set. */
    for (int round = 0; round < 2; round++) {
        assert_ok(poold_acquire(user.pool, &slots[0], 0));
        struct child *waiter = waiter_start(daemon, 2);
        AWAIT(header->wanted & POOLD_WANTED_);
        uint32_t before = header->wake_sequence;
        assert_ok(strcmp(*how, "batch") == 0 ? poold_release_many(user.client, slots, 1)
                                             : poold_release(user.client, slots[0].handle));
        assert_int_not_equal(header->wake_sequence, before);
        waiter_finish(waiter, 0);
    }
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

/* This is what Ctrl-Z and fg do, or a debugger. No handler has run, so the wait goes on. */
static void being_stopped_and_continued_does_not_end_a_wait(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    struct child *waiter = waiter_start(daemon, 1);
    for (int i = 0; i < 3; i++) {
        child_pause(waiter);
        child_resume(waiter);
        assert_int_equal(frames_stat(daemon, "waiters"), 1);
    }
    frames_holder_finish(holder);
    waiter_finish(waiter, 0);
    daemon_stop(daemon);
}

static void a_signal_ends_a_wait_and_loses_no_slot(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    struct child *waiter = waiter_start(daemon, 1);
    AWAIT(kill(waiter->pid, SIGUSR1) == 0 && is_readable(waiter->in));
    AWAIT(frames_stat(daemon, "waiters") == 0);
    frames_holder_finish(holder);
    assert_frames_drain(daemon, 1);
    waiter_finish(waiter, POOLD_E_INTERRUPTED);
    daemon_stop(daemon);
}

static void a_direct_release_wakes_a_protocol_waiter(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    struct user user = frames_open(daemon, "user");
    struct session session = frames_session(daemon, "session");
    json_t *for_ever = value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", -1);
    for (int round = 0; round < 50; round++) {
        poold_slot slot = frames_take(user, 0);
        uint32_t id = wire_request(session.wire, "acquire", for_ever);
        if (round % 2)
            wire_call(session.wire, "ping", NULL);
        assert_ok(poold_release(user.client, slot.handle));
        int64_t handle = value_int(wire_result(session.wire, id), "slots.0.handle");
        wire_call(session.wire, "release", handle_named((poold_handle)handle));
    }
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_protocol_release_wakes_a_direct_waiter(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    struct session session = frames_session(daemon, "session");
    poold_handle handle = session_take(session);
    struct child *waiter = waiter_start(daemon, 1);
    wire_call(session.wire, "release", handle_named(handle));
    waiter_finish(waiter, 0);
    daemon_stop(daemon);
}

static void a_brokered_waiter_learns_that_the_daemon_has_gone(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 1, "");
    frames_holder(daemon, "holder", 1);
    struct child *waiter = waiter_start(daemon, 1);
    daemon_stop(daemon);
    waiter_finish(waiter, POOLD_E_DISCONNECTED);
}

/* A thread that is not scheduled in time may miss any signal, so only most waits have to end. */
static void wait_under_a_timer(struct child *parent, void *daemon)
{
    (void)parent;
    struct user user = frames_open(daemon, "waiter");
    poold_slot slot = frames_take(user, 0), none;
    signal(SIGALRM, ignore_signal);
    for (int ended = 0, missed = 0; ended < 4;) {
        require(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL) == 0);
        if (poold_acquire(user.pool, &none, 150) == POOLD_E_INTERRUPTED)
            ended++;
        else
            assert_true(++missed < 4);
    }
    assert_ok(poold_release(user.client, slot.handle));
    poold_disconnect(user.client);
}

static void a_timers_signal_is_not_missed_between_two_sleeps(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    child_join(child_start(wait_under_a_timer, daemon));
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_timeout_runs_its_length_and_ends_in_exhaustion),
        TEST_BOTH_MODES(a_wait_may_outlast_the_request_timeout),
        TEST_BOTH_MODES(a_release_wakes_a_waiter),
        TEST_BOTH_MODES(a_holders_death_wakes_a_waiter),
        TEST_BOTH_MODES(a_batch_waits_for_all_and_holds_none_meanwhile),
        TEST_BOTH_MODES(batches_that_compete_are_all_served),
        TEST(brokered_waiters_are_served_in_order),
        TEST(a_brokered_batch_is_not_overtaken),
        TEST_BOTH_MODES(the_next_waiter_is_served_when_one_dies),
        TEST_BOTH_MODES(a_dead_batch_no_longer_blocks_the_queue),
        TEST(a_stopped_direct_waiter_delays_nobody),
        TEST_WITH(a_release_on_the_fast_path_wakes_the_futex, "single"),
        TEST_WITH(a_release_on_the_fast_path_wakes_the_futex, "batch"),
        TEST_BOTH_MODES(being_stopped_and_continued_does_not_end_a_wait),
        TEST_BOTH_MODES(a_signal_ends_a_wait_and_loses_no_slot),
        TEST(a_direct_release_wakes_a_protocol_waiter),
        TEST(a_protocol_release_wakes_a_direct_waiter),
        TEST(a_brokered_waiter_learns_that_the_daemon_has_gone),
        TEST(a_timers_signal_is_not_missed_between_two_sleeps),
    };
    return RUN_TESTS(tests, argc, argv);
}
