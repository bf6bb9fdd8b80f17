/* Tests waiting on a channel: on a futex, in the daemon, in an event loop, and with no system
 * call. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"

#define TURNS 600
#define NO_FILTER 77

static void send_turns(struct child *parent, void *fixture)
{
    (void)parent;
    struct endpoint sender =
        sender_open(*(struct channel_fixture *)fixture, CHANNEL_OPTIONS(.spin_us = -1));
    for (uint64_t number = 0; number < TURNS; number++)
        assert_ok(endpoint_send(&sender, number, -1));
    endpoint_close(&sender);
}

/* Each sleep has a time limit, which hides a lost wake-up. But if many were lost, the test would
 * miss its deadline. */
static void sleepers_on_both_sides_are_woken(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint receiver = receiver_open(fixture, CHANNEL_OPTIONS(.depth = 1, .spin_us = -1));
    struct child *sender = child_start(send_turns, &fixture);
    int64_t deadline = now_ms() + AWAIT_MS;
    for (uint64_t number = 0; number < TURNS; number++) {
        poold_slot slot;
        assert_ok(endpoint_recv(&receiver, &slot, -1));
        assert_int_equal(number_read(&slot), number);
        endpoint_release(&receiver, &slot);
        assert_true(now_ms() < deadline);
    }
    child_join(sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void a_timeout_ends_a_sleep_or_a_long_spin(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 1, "");
    for (int spins = 0; spins < 2; spins++) {
        struct endpoint receiver =
            receiver_open(fixture, CHANNEL_OPTIONS(.spin_us = spins ? INT32_MAX : 0));
        int64_t start = now_ms();
        assert_error(endpoint_recv(&receiver, &(poold_slot){0}, 20), POOLD_E_TIMEOUT);
        assert_in_range(now_ms() - start, 19, AWAIT_MS);
        endpoint_close(&receiver);
    }
    channel_fixture_finish(fixture);
}

static void send_two_and_linger(struct child *parent, void *fixture)
{
    struct endpoint sender = sender_open(*(struct channel_fixture *)fixture, NULL);
    endpoint_send_run(&sender, 0, 2);
    child_post(parent, 0);
    child_linger();
}

static void no_sender_comes_after_the_last_slot_of_the_last_sender(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint asking = receiver_open(fixture, CHANNEL_OPTIONS(.report_no_sender = 1));
    struct endpoint other = receiver_open(fixture, NULL);
    assert_empty(&asking); /* no sender has come yet */
    struct child *doomed = child_start(send_two_and_linger, &fixture);
    child_take(doomed);
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_close(&sender);
    endpoint_expect_run(&asking, 0, 1);
    child_kill(doomed);
    AWAIT(value_length(channel_report(fixture), "senders") == 0);
    struct endpoint late = receiver_open(fixture, CHANNEL_OPTIONS(.report_no_sender = 1));
    endpoint_expect_run(&late, 1, 1);
    assert_error(endpoint_recv(&asking, &(poold_slot){0}, -1), POOLD_E_NO_SENDER);
    assert_error(endpoint_recv(&late, &(poold_slot){0}, 0), POOLD_E_NO_SENDER);
    assert_empty(&other);

    sender = sender_open(fixture, NULL);
    assert_empty(&asking);
    endpoint_close(&sender);
    endpoint_close(&asking);
    endpoint_close(&other);
    endpoint_close(&late);
    channel_fixture_finish(fixture);
}

static void ignore(int number)
{
    (void)number;
}

static void wait_under_signals(struct child *parent, void *context)
{
    (void)parent;
    struct channel_fixture fixture = *(struct channel_fixture *)context;
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.depth = 1)),
                    receiver = receiver_open(fixture, NULL);
    struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART};
    require(sigaction(SIGALRM, &action, NULL) == 0);
    poold_slot slot = frames_take(sender.user, 0), got;
    endpoint_send_run(&sender, 0, 1);
    require(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL) == 0);
    assert_error(poold_send_slot(sender.channel, &slot, -1), POOLD_E_INTERRUPTED);
    endpoint_release(&sender, &slot);
    endpoint_expect_run(&receiver, 0, 1);
    assert_error(poold_recv(receiver.channel, &got, -1), POOLD_E_INTERRUPTED);
}

static void a_signal_ends_a_wait(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    child_join(child_start(wait_under_signals, &fixture));
    assert_int_equal(report_count(fixture.daemon, "leak"), 0);
    channel_fixture_finish(fixture);
}

static uint32_t start_recv(struct endpoint *end)
{
    uint32_t id = wire_request(end->session.wire, "recv",
                               endpoint_named(end, value_of("{s:i}", "timeout_ms", -1)));
    wire_call(end->session.wire, "ping", NULL);
    return id;
}

static void plain_waits_end_by_cancel_close_death_or_the_last_sender(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(text_of("%s plain receiver", (char *)*state), 4, "");
    struct endpoint sender = sender_open(fixture, NULL), gone = receiver_open(fixture, NULL);
    struct endpoint receiver = receiver_open(fixture, CHANNEL_OPTIONS(.report_no_sender = 1));
    struct wire *wire = receiver.session.wire;
    uint32_t id = start_recv(&receiver);
    uint32_t cancel = wire_request(wire, "cancel", value_of("{s:i}", "id", (int)id));
    assert_text_at(wire_error(wire, id), "code", "interrupted");
    wire_result(wire, cancel);

    start_recv(&gone);
    id = start_recv(&receiver);
    munmap(gone.base, (size_t)value_int(gone.session.opened, "map_size"));
    wire_close(gone.session.wire);
    AWAIT(value_length(channel_report(fixture), "receivers") == 1);
    endpoint_send_run(&sender, 3, 1);
    json_t *got = wire_result(wire, id);
    assert_int_at(got, "slots.0.tag", 3);
    wire_call(wire, "release", handle_named((poold_handle)value_int(got, "slots.0.handle")));

    struct endpoint closing = receiver_open(fixture, NULL);
    id = start_recv(&closing);
    wire_request(closing.session.wire, "channel_close", endpoint_named(&closing, NULL));
    assert_text_at(wire_error(closing.session.wire, id), "code", "interrupted");
    munmap(closing.base, (size_t)value_int(closing.session.opened, "map_size"));
    id = start_recv(&receiver);
    endpoint_close(&sender);
    assert_text_at(wire_error(wire, id), "code", "no_sender");
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void the_fd_is_readable_while_there_is_something_to_receive(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint sender = sender_open(fixture, NULL);
    struct endpoint receiver = receiver_open(fixture, CHANNEL_OPTIONS(.report_no_sender = 1));
    endpoint_send_run(&sender, 0, 2);
    int fd = poold_channel_fd(receiver.channel);
    assert_int_equal(poold_channel_fd(receiver.channel), fd);
    for (uint64_t number = 0; number < 8; number += 2) {
        assert_true(is_readable(fd));
        endpoint_expect_run(&receiver, number, 1);
        assert_true(is_readable(fd));
        endpoint_expect_run(&receiver, number + 1, 1);
        assert_false(is_readable(fd));
        endpoint_send_run(&sender, number + 2, 2);
    }
    endpoint_expect_run(&receiver, 8, 2);
    endpoint_close(&sender);
    await_readable(fd);
    assert_error(endpoint_recv(&receiver, &(poold_slot){0}, 0), POOLD_E_NO_SENDER);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void run_event_loop(const char *route, int mode, uint32_t events)
{
    struct channel_fixture fixture = channel_fixture_start(route, 8, "");
    struct endpoint ends[2];
    int loop = epoll_create1(EPOLL_CLOEXEC);
    for (uint32_t i = 0; i < 2; i++) {
        ends[i] = receiver_open(fixture, CHANNEL_OPTIONS(.mode = mode, .depth = 1));
        struct epoll_event event = {.events = events, .data.u32 = i};
        require(epoll_ctl(loop, EPOLL_CTL_ADD, poold_channel_fd(ends[i].channel), &event) == 0);
    }
    struct child *sender = child_start(send_turns, &fixture);
    for (int left = mode == POOLD_QUEUE ? TURNS : 2 * TURNS; left > 0;) {
        struct epoll_event event;
        poold_slot slot;
        assert_int_equal(epoll_wait(loop, &event, 1, AWAIT_MS), 1);
        for (; endpoint_recv(&ends[event.data.u32], &slot, 0) == 0; left--)
            endpoint_release(&ends[event.data.u32], &slot);
    }
    child_join(sender);
    close(loop);
    endpoint_close(&ends[0]);
    endpoint_close(&ends[1]);
    channel_fixture_finish(fixture);
}

static void an_event_loop_misses_nothing(void **state)
{
    run_event_loop(*state, POOLD_QUEUE, EPOLLIN);
    run_event_loop(*state, POOLD_BROADCAST, EPOLLIN | EPOLLET);
}

static void wait_for_one(struct child *parent, void *fixture)
{
    struct endpoint receiver = receiver_open(*(struct channel_fixture *)fixture, NULL);
    poold_slot slot;
    child_post(parent, 0);
    assert_ok(endpoint_recv(&receiver, &slot, -1));
    assert_int_equal(slot.tag, 7);
}

static void direct_clients_carry_on_when_the_daemon_has_died(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint sender = sender_open(fixture, NULL);
    struct child *receiver = child_start(wait_for_one, &fixture);
    child_take(receiver);
    child_kill(fixture.daemon->program->child);
    endpoint_send_run(&sender, 7, 1);
    child_join(receiver);
    endpoint_close(&sender);
}

static bool forbid_system_calls(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){COUNT_OF(filter), filter}) == 0;
}

static void stream_under_filter(struct child *parent, void *fixture)
{
    (void)parent;
    struct endpoint sender = sender_open(*(struct channel_fixture *)fixture, NULL);
    struct endpoint receiver = receiver_open(*(struct channel_fixture *)fixture, NULL);
    frames_cycle(sender.user); /* a thread's first call may allocate */
    frames_cycle(receiver.user);
    if (!forbid_system_calls())
        _exit(NO_FILTER);
    for (uint64_t number = 0; number < 20000; number += 4) {
        endpoint_send_run(&sender, number, 4);
        int error = endpoint_send(&sender, number + 4, 0);
        endpoint_expect_run(&receiver, number + !error, 4);
        assert_empty(&receiver);
    }
    syscall(SYS_exit_group, 0);
}

static void no_system_call_is_made_while_neither_side_sleeps(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(
        "direct", 8, text_of("thread_caches = no\n[channel line]\ndepth = 4\n%s", (char *)*state));
    int status = child_wait(child_start(stream_under_filter, &fixture));
    channel_fixture_finish(fixture);
    if (status == NO_FILTER)
        skip();
    assert_int_equal(status, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_ALL_ROUTES(sleepers_on_both_sides_are_woken),
        TEST_ALL_ROUTES(a_timeout_ends_a_sleep_or_a_long_spin),
        TEST_ALL_ROUTES(no_sender_comes_after_the_last_slot_of_the_last_sender),
        TEST_BOTH_MODES(a_signal_ends_a_wait),
        TEST_BOTH_MODES(plain_waits_end_by_cancel_close_death_or_the_last_sender),
        TEST_BOTH_MODES(the_fd_is_readable_while_there_is_something_to_receive),
        TEST_BOTH_MODES(an_event_loop_misses_nothing),
        TEST_WITH(an_event_loop_misses_nothing, "direct, plain sender"),
        TEST_WITH(no_system_call_is_made_while_neither_side_sleeps, "when_full = wait"),
        TEST_WITH(no_system_call_is_made_while_neither_side_sleeps, "when_full = drop_oldest"),
        TEST_WITH(no_system_call_is_made_while_neither_side_sleeps, "mode = broadcast"),
        TEST_WITH(direct_clients_carry_on_when_the_daemon_has_died, "direct"),
    };
    return RUN_TESTS(tests, argc, argv);
}
