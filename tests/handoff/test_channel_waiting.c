/* Waiting on a channel: asleep, in the daemon, in an event loop, and without the kernel. */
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

static void send_turns(struct child *parent, void *line)
{
    (void)parent;
    struct end sender = line_sender(*(struct line *)line, HOW(.spin_us = -1));
    for (uint64_t number = 0; number < TURNS; number++)
        assert_ok(end_send(&sender, number, -1));
    end_leave(&sender);
}

/* Wake-ups that were lost, and made up for by the bound on each sleep, would outlast the deadline.
 */
static void sleepers_on_both_sides_are_woken(void **state)
{
    struct line line = line_start(*state, 4, "");
    struct end receiver = line_receiver(line, HOW(.depth = 1, .spin_us = -1));
    struct child *sender = child_start(send_turns, &line);
    int64_t deadline = now_ms() + AWAIT_MS;
    for (uint64_t number = 0; number < TURNS; number++) {
        poold_slot slot;
        assert_ok(end_recv(&receiver, &slot, -1));
        assert_int_equal(number_read(&slot), number);
        end_release(&receiver, &slot);
        assert_true(now_ms() < deadline);
    }
    child_join(sender);
    end_leave(&receiver);
    line_finish(line);
}

static void a_timeout_ends_a_sleep_or_a_long_spin(void **state)
{
    struct line line = line_start(*state, 1, "");
    for (int spins = 0; spins < 2; spins++) {
        struct end receiver = line_receiver(line, HOW(.spin_us = spins ? INT32_MAX : 0));
        int64_t start = now_ms();
        assert_error(end_recv(&receiver, &(poold_slot){0}, 20), POOLD_E_TIMEOUT);
        assert_in_range(now_ms() - start, 19, AWAIT_MS);
        end_leave(&receiver);
    }
    line_finish(line);
}

static void send_two_and_linger(struct child *parent, void *line)
{
    struct end sender = line_sender(*(struct line *)line, NULL);
    end_send_run(&sender, 0, 2);
    child_post(parent, 0);
    child_linger();
}

static void no_sender_comes_after_the_last_slot_of_the_last_sender(void **state)
{
    struct line line = line_start(*state, 4, "");
    struct end asking = line_receiver(line, HOW(.report_no_sender = 1));
    struct end other = line_receiver(line, NULL);
    assert_empty(&asking); /* none has come yet */
    struct child *doomed = child_start(send_two_and_linger, &line);
    child_take(doomed);
    struct end sender = line_sender(line, NULL);
    end_leave(&sender);
    end_expect_run(&asking, 0, 1);
    child_kill(doomed);
    AWAIT(value_length(line_report(line), "senders") == 0);
    struct end late = line_receiver(line, HOW(.report_no_sender = 1));
    end_expect_run(&late, 1, 1);
    assert_error(end_recv(&asking, &(poold_slot){0}, -1), POOLD_E_NO_SENDER);
    assert_error(end_recv(&late, &(poold_slot){0}, 0), POOLD_E_NO_SENDER);
    assert_empty(&other);

    sender = line_sender(line, NULL);
    assert_empty(&asking);
    end_leave(&sender);
    end_leave(&asking);
    end_leave(&other);
    end_leave(&late);
    line_finish(line);
}

static void ignore(int number)
{
    (void)number;
}

static void wait_under_signals(struct child *parent, void *context)
{
    (void)parent;
    struct line line = *(struct line *)context;
    struct end sender = line_sender(line, HOW(.depth = 1)), receiver = line_receiver(line, NULL);
    struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART};
    require(sigaction(SIGALRM, &action, NULL) == 0);
    poold_slot slot = frames_take(sender.user, 0), got;
    end_send_run(&sender, 0, 1);
    require(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL) == 0);
    assert_error(poold_send_slot(sender.channel, &slot, -1), POOLD_E_INTERRUPTED);
    end_release(&sender, &slot);
    end_expect_run(&receiver, 0, 1);
    assert_error(poold_recv(receiver.channel, &got, -1), POOLD_E_INTERRUPTED);
}

static void a_signal_ends_a_wait(void **state)
{
    struct line line = line_start(*state, 4, "");
    child_join(child_start(wait_under_signals, &line));
    assert_int_equal(report_count(line.daemon, "leak"), 0);
    line_finish(line);
}

static uint32_t start_recv(struct end *end)
{
    uint32_t id = wire_request(end->session.wire, "recv",
                               end_named(end, value_of("{s:i}", "timeout_ms", -1)));
    wire_call(end->session.wire, "ping", NULL);
    return id;
}

static void plain_waits_end_by_cancel_close_death_or_the_last_sender(void **state)
{
    struct line line = line_start(text_of("%s plain receiver", (char *)*state), 4, "");
    struct end sender = line_sender(line, NULL), gone = line_receiver(line, NULL);
    struct end receiver = line_receiver(line, HOW(.report_no_sender = 1));
    struct wire *wire = receiver.session.wire;
    uint32_t id = start_recv(&receiver);
    uint32_t cancel = wire_request(wire, "cancel", value_of("{s:i}", "id", (int)id));
    assert_text_at(wire_error(wire, id), "code", "interrupted");
    wire_result(wire, cancel);

    start_recv(&gone);
    id = start_recv(&receiver);
    munmap(gone.base, (size_t)value_int(gone.session.opened, "map_size"));
    wire_close(gone.session.wire);
    AWAIT(value_length(line_report(line), "receivers") == 1);
    end_send_run(&sender, 3, 1);
    json_t *got = wire_result(wire, id);
    assert_int_at(got, "slots.0.tag", 3);
    wire_call(wire, "release", handle_named((poold_handle)value_int(got, "slots.0.handle")));

    struct end closing = line_receiver(line, NULL);
    id = start_recv(&closing);
    wire_request(closing.session.wire, "channel_close", end_named(&closing, NULL));
    assert_text_at(wire_error(closing.session.wire, id), "code", "interrupted");
    munmap(closing.base, (size_t)value_int(closing.session.opened, "map_size"));
    id = start_recv(&receiver);
    end_leave(&sender);
    assert_text_at(wire_error(wire, id), "code", "no_sender");
    end_leave(&receiver);
    line_finish(line);
}

static void the_fd_is_readable_while_there_is_something_to_receive(void **state)
{
    struct line line = line_start(*state, 4, "");
    struct end sender = line_sender(line, NULL);
    struct end receiver = line_receiver(line, HOW(.report_no_sender = 1));
    end_send_run(&sender, 0, 2);
    int fd = poold_channel_fd(receiver.channel);
    assert_int_equal(poold_channel_fd(receiver.channel), fd);
    for (uint64_t number = 0; number < 8; number += 2) {
        assert_true(is_readable(fd));
        end_expect_run(&receiver, number, 1);
        assert_true(is_readable(fd));
        end_expect_run(&receiver, number + 1, 1);
        assert_false(is_readable(fd));
        end_send_run(&sender, number + 2, 2);
    }
    end_expect_run(&receiver, 8, 2);
    end_leave(&sender);
    await_readable(fd);
    assert_error(end_recv(&receiver, &(poold_slot){0}, 0), POOLD_E_NO_SENDER);
    end_leave(&receiver);
    line_finish(line);
}

static void run_event_loop(const char *route, int mode, uint32_t events)
{
    struct line line = line_start(route, 8, "");
    struct end ends[2];
    int loop = epoll_create1(EPOLL_CLOEXEC);
    for (uint32_t i = 0; i < 2; i++) {
        ends[i] = line_receiver(line, HOW(.mode = mode, .depth = 1));
        struct epoll_event event = {.events = events, .data.u32 = i};
        require(epoll_ctl(loop, EPOLL_CTL_ADD, poold_channel_fd(ends[i].channel), &event) == 0);
    }
    struct child *sender = child_start(send_turns, &line);
    for (int left = mode == POOLD_QUEUE ? TURNS : 2 * TURNS; left > 0;) {
        struct epoll_event event;
        poold_slot slot;
        assert_int_equal(epoll_wait(loop, &event, 1, AWAIT_MS), 1);
        for (; end_recv(&ends[event.data.u32], &slot, 0) == 0; left--)
            end_release(&ends[event.data.u32], &slot);
    }
    child_join(sender);
    close(loop);
    end_leave(&ends[0]);
    end_leave(&ends[1]);
    line_finish(line);
}

static void an_event_loop_misses_nothing(void **state)
{
    run_event_loop(*state, POOLD_QUEUE, EPOLLIN);
    run_event_loop(*state, POOLD_BROADCAST, EPOLLIN | EPOLLET);
}

static void wait_for_one(struct child *parent, void *line)
{
    struct end receiver = line_receiver(*(struct line *)line, NULL);
    poold_slot slot;
    child_post(parent, 0);
    assert_ok(end_recv(&receiver, &slot, -1));
    assert_int_equal(slot.tag, 7);
}

static void direct_clients_carry_on_when_the_daemon_has_died(void **state)
{
    struct line line = line_start(*state, 4, "");
    struct end sender = line_sender(line, NULL);
    struct child *receiver = child_start(wait_for_one, &line);
    child_take(receiver);
    child_kill(line.daemon->program->child);
    end_send_run(&sender, 7, 1);
    child_join(receiver);
    end_leave(&sender);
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

static void stream_under_filter(struct child *parent, void *line)
{
    (void)parent;
    struct end sender = line_sender(*(struct line *)line, NULL);
    struct end receiver = line_receiver(*(struct line *)line, NULL);
    frames_cycle(sender.user); /* a thread's first call may allocate */
    frames_cycle(receiver.user);
    if (!forbid_system_calls())
        _exit(NO_FILTER);
    for (uint64_t number = 0; number < 20000; number += 4) {
        end_send_run(&sender, number, 4);
        int error = end_send(&sender, number + 4, 0);
        end_expect_run(&receiver, number + !error, 4);
        assert_empty(&receiver);
    }
    syscall(SYS_exit_group, 0);
}

static void no_system_call_is_made_while_neither_side_sleeps(void **state)
{
    struct line line =
        line_start("direct", 8, text_of("[channel line]\ndepth = 4\n%s", (char *)*state));
    int status = child_wait(child_start(stream_under_filter, &line));
    line_finish(line);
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
