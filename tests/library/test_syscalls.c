/* Tests that the direct path makes no system call. A child runs it under a filter that traps them
 * all. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"

#define SLOTS 300
#define NO_CALL (-1)

/* Returns how many calls gave the wrong result. */
typedef int steps_fn(struct user user, poold_handle foreign);

/* This is shared with the child. */
static struct shared {
    const struct daemon *daemon;
    steps_fn *steps;
    poold_handle foreign;
    bool filtered;
    int trapped_call, wrong_results;
} * shared;

static void note_call(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    shared->trapped_call = info->si_syscall;
    syscall(SYS_exit_group, 0);
}

static bool trap_all_but_exit(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    struct sigaction action = {.sa_sigaction = note_call, .sa_flags = SA_SIGINFO};
    return sigaction(SIGSYS, &action, NULL) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){COUNT_OF(filter), filter}) == 0;
}

static void run_filtered(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    struct user user = frames_open(shared->daemon, "filtered");
    frames_cycle(user); /* a thread's first call may allocate */
    shared->filtered = trap_all_but_exit();
    if (shared->filtered)
        shared->wrong_results = shared->steps(user, shared->foreign);
    syscall(SYS_exit_group, 0);
}

/* Returns the number of the first system call that the steps make. */
static int first_call(const struct daemon *daemon, steps_fn *steps)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
    struct user other = frames_open(daemon, "other");
    *shared = (struct shared){.daemon = daemon,
                              .steps = steps,
                              .foreign = frames_take(other, 0).handle,
                              .trapped_call = NO_CALL};
    child_join(child_start(run_filtered, NULL));
    assert_ok(poold_release(other.client, shared->foreign));
    poold_disconnect(other.client);

    struct shared result = *shared;
    munmap(shared, sizeof *shared);
    if (!result.filtered)
        skip();
    assert_int_equal(result.wrong_results, 0);
    return result.trapped_call;
}

static int use_correctly(struct user user, poold_handle foreign)
{
    (void)foreign;
    static poold_slot slots[SLOTS];
    int wrong = 0;
    for (int round = 0; round < 200; round++) {
        wrong += poold_acquire(user.pool, &slots[0], -1) != 0;
        wrong += poold_try_acquire(user.pool, &slots[1]) != 0;
        wrong += poold_acquire_many(user.pool, &slots[2], SLOTS - 3, 1000) != 0;
        wrong += poold_keep(user.client, slots[0].handle) != 0;
        wrong += poold_release(user.client, slots[0].handle) != 0;
        wrong += poold_release_many(user.client, &slots[1], SLOTS - 2) != 0;
    }
    for (int round = 0; round < 200000; round++)
        wrong += poold_acquire(user.pool, slots, 0) || poold_release(user.client, slots->handle);
    return wrong;
}

static int misuse(struct user user, poold_handle foreign)
{
    static poold_slot first, slots[SLOTS];
    int wrong = 0;
    for (int round = 0; round < 1000; round++) {
        wrong += poold_acquire(user.pool, &first, 0) || poold_release(user.client, first.handle);
        wrong += poold_release(user.client, first.handle) != POOLD_E_DOUBLE_RELEASE;
        wrong += poold_acquire_many(user.pool, slots, SLOTS - 1, 0) != 0;
        wrong += poold_release(user.client, first.handle) != POOLD_E_STALE;
        wrong += poold_release(user.client, foreign) != POOLD_E_NOT_OWNER;
        /* The handle is forged, but names this pool: one that names no open pool is sent to the
         * daemon. */
        wrong += poold_release(user.client, first.handle ^ UINT64_C(1) << 63) != POOLD_E_INVALID;
        wrong += poold_release_many(user.client, slots, SLOTS - 1) != 0;
    }
    return wrong;
}

static int find_the_pool_dry(struct user user, poold_handle foreign)
{
    (void)foreign;
    static poold_slot slots[SLOTS];
    int wrong = poold_acquire_many(user.pool, slots, SLOTS - 1, 0) != 0;
    for (int round = 0; round < 1000; round++)
        wrong += poold_try_acquire(user.pool, &slots[SLOTS - 1]) != POOLD_E_EXHAUSTED;
    return wrong + (poold_release_many(user.client, slots, SLOTS - 1) != 0);
}

static void correct_use_makes_no_system_call(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    assert_int_equal(first_call(daemon, use_correctly), NO_CALL);
    assert_length_at(report_events(daemon, NULL), "", 0);
    daemon_stop(daemon);
}

static void misuse_makes_none_and_is_still_counted(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    assert_int_equal(first_call(daemon, misuse), NO_CALL);
    assert_int_equal(report_count(daemon, "double_release"), 1000);
    assert_int_equal(report_count(daemon, "stale_release"), 1000);
    assert_int_equal(report_count(daemon, "foreign_release"), 1000);
    assert_int_equal(report_count(daemon, "invalid_release"), 1000);
    daemon_stop(daemon);
}

static void trying_a_dry_pool_makes_none(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    assert_int_equal(first_call(daemon, find_the_pool_dry), NO_CALL);
    assert_int_equal(frames_stat(daemon, "failures"), 1000);
    daemon_stop(daemon);
}

static void wait_for_ever(struct child *parent, void *daemon)
{
    (void)parent;
    poold_slot slot;
    poold_acquire(frames_open(daemon, "waiter").pool, &slot, -1);
}

static void a_waiter_that_died_does_not_slow_releases_for_good(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct child *holder = frames_holder(daemon, "holder", SLOTS);
    struct child *waiter = child_start(wait_for_ever, daemon);
    AWAIT(frames_stat(daemon, "waiters") == 1);
    child_kill(waiter);
    frames_holder_finish(holder);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
    assert_int_equal(first_call(daemon, use_correctly), NO_CALL);
    daemon_stop(daemon);
}

static void the_filter_does_catch_a_brokered_pool(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", SLOTS, "");
    assert_int_not_equal(first_call(daemon, use_correctly), NO_CALL);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(correct_use_makes_no_system_call),
        TEST(misuse_makes_none_and_is_still_counted),
        TEST(trying_a_dry_pool_makes_none),
        TEST(a_waiter_that_died_does_not_slow_releases_for_good),
        TEST(the_filter_does_catch_a_brokered_pool),
    };
    return RUN_TESTS(tests, argc, argv);
}
