/* A fault is injected at each call that the daemon or its supervisor makes as it starts. */
#include <string.h>

#include "tests/faults/trial.h"
#include "tests/support/await.h"
#include "tests/support/procfs.h"
#include "tests/support/report.h"

#define QUICK_STRIDE (TESTING_ASAN ? 13 : 3)

static void assert_serves(const struct daemon *daemon)
{
    poold_client *client = daemon_connect(daemon, "user");
    poold_template *blank;
    poold_pool *pool;
    poold_slot slots[2];
    assert_ok(poold_template_open(client, "blank", &blank));
    assert_ok(poold_acquire_template(blank, &slots[0], NULL));
    assert_memory_equal(slots[0].data, "bytes", 5);
    assert_ok(poold_open(client, "brokered", &pool));
    assert_ok(poold_acquire(pool, &slots[1], 0));
    assert_ok(poold_release_many(client, slots, 2));
    poold_disconnect(client);
}

/* The daemon disarms the plan once it is ready. */
static bool start_succeeds(struct daemon *daemon, struct trials *trials)
{
    trial_arm(trials);
    daemon_spawn(daemon, faulty_daemon_prepare, daemon);
    AWAIT(!trials->plan->is_armed || procfs_state(daemon->pid) == 'Z');
    bool is_ready = !trials->plan->is_armed;
    trial_disarm(trials);
    return is_ready;
}

static void a_first_start(void **state)
{
    struct trials trials = {.stride = QUICK_STRIDE};
    struct daemon *daemon = faulty_daemon_new(&trials.plan);
    daemon->is_supervised = strcmp(*state, "alone") != 0;
    trials.plan->for_supervisor = strcmp(*state, "supervisor") == 0;
    trials.plan->ends_at_ready = true;
    while (trial_next(&trials)) {
        void *mark = testing_mark();
        if (start_succeeds(daemon, &trials)) {
            trial_check_result(&trials, NULL);
        } else {
            assert_status(program_finish(daemon->program), 1);
            trial_check_result(&trials, daemon->program->err);
            daemon_launch(daemon, NULL, NULL);
        }
        assert_serves(daemon);
        daemon_stop(daemon);
        testing_rewind(mark);
    }
}

struct holder {
    poold_client *client;
    poold_slot slots[2];
    poold_channel *sender, *receiver;
};

static void hold(struct holder *holder, const struct daemon *daemon)
{
    poold_pool *pool;
    poold_slot queued;
    holder->client = daemon_connect(daemon, "holder");
    assert_ok(poold_channel_open(holder->client, "made", POOLD_SEND, &holder->sender));
    assert_ok(poold_channel_open(holder->client, "made", POOLD_RECV, &holder->receiver));
    for (int i = 0; i < 2; i++) {
        assert_ok(poold_open(holder->client, i ? "brokered" : "direct", &pool));
        assert_ok(poold_acquire(pool, &holder->slots[i], 0));
        memcpy(holder->slots[i].data, "held", 5);
    }
    assert_ok(poold_acquire(pool, &queued, 0));
    assert_ok(poold_send(holder->sender, queued.handle, 1, 0));
    assert_error(poold_release(holder->client, 1),
                 POOLD_E_INVALID); /* puts an event in the history */
}

static void assert_all_survived(struct holder *holder, const struct daemon *daemon)
{
    poold_slot slot;
    for (int i = 0; i < 2; i++) {
        assert_ok(poold_resolve(holder->client, holder->slots[i].handle, &slot));
        assert_string_equal(slot.data, "held");
    }
    assert_ok(poold_recv(holder->receiver, &slot, 0));
    assert_ok(poold_send_slot(holder->sender, &slot, 0));
    assert_serves(daemon);
    assert_int_equal(report_stat(daemon, "direct", "in_use"), 1);
    assert_int_equal(report_stat(daemon, "brokered", "in_use"), 2);
    assert_ledgers_sound(daemon);
}

static void restart_with_fault(struct daemon *daemon, struct trials *trials)
{
    pid_t supervisor = daemon->program->child->pid;
    AWAIT(procfs_state(supervisor) == 'S'); /* it has read all that it was sent */
    size_t stored = procfs_count_fds(supervisor);
    daemon_take_down(daemon);
    size_t logged = strlen(daemon_log(daemon));
    trial_arm(trials);
    child_resume(daemon->program->child);
    AWAIT(!trials->plan->is_armed || strstr(daemon_log(daemon) + logged, "cannot start"));
    trial_disarm(trials);
    daemon_await_successor(daemon);
    const char *log = daemon_log(daemon) + logged;
    /* The daemon must not exit with 1: systemd would soon give up, and drop the state. */
    if (!trials->plan->for_supervisor)
        assert_lacks(log, "exited with 1;");
    trial_check_result(trials,
                       strstr(log, "exited with") || strstr(log, "cannot fork") ? log : NULL);
    AWAIT(procfs_count_fds(supervisor) == stored);
}

static void a_start_from_stored_state(void **state)
{
    struct trials trials = {.stride = QUICK_STRIDE};
    struct daemon *daemon = faulty_daemon_new(&trials.plan);
    daemon->is_supervised = true;
    trials.plan->for_supervisor = strcmp(*state, "supervisor") == 0;
    trials.plan->ends_at_ready = true;
    if (trials.plan->for_supervisor) /* a supervisor pauses for a second after each failure */
        trials.stride *= 3;
    while (trial_next(&trials)) {
        struct holder holder;
        void *mark = testing_mark();
        daemon_launch(daemon, faulty_daemon_prepare, daemon);
        hold(&holder, daemon);
        restart_with_fault(daemon, &trials);
        assert_all_survived(&holder, daemon);
        poold_disconnect(holder.client);
        daemon_stop(daemon);
        testing_rewind(mark);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(a_first_start, "alone"),
        TEST_WITH(a_first_start, "supervised"),
        TEST_WITH(a_first_start, "supervisor"),
        TEST_WITH(a_start_from_stored_state, "daemon"),
        TEST_WITH(a_start_from_stored_state, "supervisor"),
    };
    return RUN_TESTS(tests, argc, argv);
}
