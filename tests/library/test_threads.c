/* Tests a process with many threads and several connections, and a library that is loaded late. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"

#define THREADS 6

/* Threads cannot assert, so they leave their first error here. */
struct shared {
    struct user user;
    int rounds;
    _Atomic poold_handle passed;
    atomic_int error, successes;
    pthread_barrier_t barrier;
};

static bool succeeded(struct shared *shared, int error)
{
    if (error)
        atomic_compare_exchange_strong(&shared->error, &(int){0}, error);
    return !error;
}

static void run_threads(struct shared *shared, void *(*body)(void *))
{
    pthread_t threads[THREADS];
    require(pthread_barrier_init(&shared->barrier, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, body, shared) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&shared->barrier);
    if (shared->error)
        FAIL("a thread's call failed: %s", poold_strerror(shared->error));
}

/* Each slot is released by whichever thread comes next. */
static void *pass_slots_around(void *context)
{
    struct shared *shared = context;
    for (int i = 0; i < shared->rounds; i++) {
        poold_slot slot;
        if (!succeeded(shared, poold_acquire(shared->user.pool, &slot, AWAIT_MS)))
            break;
        atomic_int *users = slot.data;
        if (atomic_fetch_add(users, 1) != 0 || atomic_fetch_sub(users, 1) != 1)
            succeeded(shared, POOLD_E_NOT_OWNER);
        poold_handle previous = atomic_exchange(&shared->passed, slot.handle);
        if (previous)
            succeeded(shared, poold_release(shared->user.client, previous));
    }
    return NULL;
}

static void threads_share_a_client_and_release_each_others_slots(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct shared shared = {.user = frames_open(daemon, "team"),
                            .rounds = strcmp(*mode, "direct") == 0 ? 50000 : 1000};
    run_threads(&shared, pass_slots_around);
    assert_ok(poold_release(shared.user.client, shared.passed));
    assert_int_equal(frames_stat(daemon, "acquires"), THREADS * shared.rounds);
    assert_frames_drain(daemon, 4);
    poold_disconnect(shared.user.client);
    daemon_stop(daemon);
}

static void *race_to_release(void *context)
{
    struct shared *shared = context;
    for (int i = 0; i < shared->rounds; i++) {
        poold_slot slot;
        /* NOLINTNEXTLINE(bugprone-posix-return): the serial thread's result is negative */
        if (pthread_barrier_wait(&shared->barrier) == PTHREAD_BARRIER_SERIAL_THREAD &&
            succeeded(shared, poold_acquire(shared->user.pool, &slot, 0)))
            shared->passed = slot.handle;
        pthread_barrier_wait(&shared->barrier);
        int error = poold_release(shared->user.client, shared->passed);
        if (error != POOLD_E_DOUBLE_RELEASE && succeeded(shared, error))
            shared->successes++;
    }
    return NULL;
}

static void of_threads_that_release_one_handle_one_succeeds(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct shared shared = {.user = frames_open(daemon, "team"), .rounds = 300};
    run_threads(&shared, race_to_release);
    assert_int_equal(shared.successes, 300);
    assert_int_equal(report_count(daemon, "double_release"), 300 * (THREADS - 1));
    assert_frames_drain(daemon, 2);
    poold_disconnect(shared.user.client);
    daemon_stop(daemon);
}

static void *open_and_use(void *context)
{
    struct shared *shared = context;
    poold_pool *pool;
    poold_slot slot;
    pthread_barrier_wait(&shared->barrier);
    if (succeeded(shared, poold_open(shared->user.client, "frames", &pool)) &&
        succeeded(shared, poold_acquire(pool, &slot, 0)) &&
        succeeded(shared, poold_release(shared->user.client, slot.handle)))
        shared->successes++;
    return NULL;
}

static void threads_may_come_and_go_and_open_the_same_pool(void **mode)
{
    struct daemon *daemon = frames_start(*mode, THREADS, "");
    struct shared shared = {.user.client = daemon_connect(daemon, "team")};
    for (int round = 0; round < 100; round++)
        run_threads(&shared, open_and_use);
    assert_int_equal(shared.successes, 100 * THREADS);
    assert_int_equal(frames_stat(daemon, "acquires"), 100 * THREADS);
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold-slots"), 2); /* and its reserve */
    poold_disconnect(shared.user.client);
    daemon_stop(daemon);
}

static void *wait_for_a_slot(void *context)
{
    struct shared *shared = context;
    poold_slot slot;
    if (succeeded(shared, poold_acquire(shared->user.pool, &slot, AWAIT_MS)))
        succeeded(shared, poold_release(shared->user.client, slot.handle));
    return NULL;
}

static void a_waiting_thread_does_not_hold_up_the_others(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct shared shared = {.user = frames_open(daemon, "team")};
    poold_slot slot = frames_take(shared.user, 0);
    pthread_t thread;
    require(pthread_create(&thread, NULL, wait_for_a_slot, &shared) == 0);
    AWAIT(frames_stat(daemon, "waiters") == 1);
    assert_ok(report_try(shared.user.client, "ping", NULL, NULL));
    assert_ok(poold_release(shared.user.client, slot.handle));
    pthread_join(thread, NULL);
    assert_ok(shared.error);
    poold_disconnect(shared.user.client);
    daemon_stop(daemon);
}

static void the_library_starts_no_thread(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    AWAIT(procfs_status(getpid(), "Threads") == 1);
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 0);
    assert_error(poold_acquire(user.pool, &slot, 5), POOLD_E_EXHAUSTED);
    assert_int_equal(procfs_status(getpid(), "Threads"), 1);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void connections_in_one_process_are_separate_clients(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user first = frames_open(daemon, "first"), second = frames_open(daemon, "second");
    assert_int_not_equal(poold_client_id(first.client), poold_client_id(second.client));
    poold_slot kept = frames_take(second, 'k');
    frames_cycle(first);
    frames_take(first, 'l');
    assert_error(poold_release(first.client, kept.handle), POOLD_E_NOT_OWNER);

    poold_disconnect(first.client);
    AWAIT(frames_stat(daemon, "in_use") == 1);
    assert_filled(&kept, 'k');
    frames_cycle(second);
    assert_ok(poold_release(second.client, kept.handle));
    poold_disconnect(second.client);
    daemon_stop(daemon);
}

/* The pools are likely to have the same number, and a thread's hints must not confuse them. */
static void one_thread_alternates_between_two_daemons(void **mode)
{
    struct daemon *big = frames_start(*mode, 500, ""), *small = frames_start(*mode, 2, "");
    struct user users[2] = {frames_open(big, "user"), frames_open(small, "user")};
    poold_slot slots[500];
    for (int round = 0; round < 5; round++) {
        assert_ok(poold_acquire_many(users[0].pool, slots, 500, 0));
        assert_ok(poold_release_many(users[0].client, slots, 500));
        assert_ok(poold_acquire_many(users[1].pool, slots, 2, 0));
        assert_error(poold_try_acquire(users[1].pool, &slots[2]), POOLD_E_EXHAUSTED);
        assert_int_not_equal(poold_release(users[0].client, slots[0].handle), 0);
        assert_ok(poold_release_many(users[1].client, slots, 2));
    }
    poold_disconnect(users[0].client);
    poold_disconnect(users[1].client);
    assert_frames_drain(big, 500);
    assert_frames_drain(small, 2);
    daemon_stop(big);
    daemon_stop(small);
}

static void the_library_may_be_loaded_and_unloaded(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    assert_status(program_run(WORDS(build_path("tests/programs/late_loader"),
                                    build_path("libpoolclient.so"), daemon->socket),
                              NULL),
                  0);
    assert_int_equal(frames_stat(daemon, "acquires"), 2);
    assert_length_at(report_events(daemon, NULL), "", 0);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(threads_share_a_client_and_release_each_others_slots),
        TEST_BOTH_MODES(of_threads_that_release_one_handle_one_succeeds),
        TEST_BOTH_MODES(threads_may_come_and_go_and_open_the_same_pool),
        TEST_BOTH_MODES(a_waiting_thread_does_not_hold_up_the_others),
        TEST_BOTH_MODES(the_library_starts_no_thread),
        TEST_BOTH_MODES(connections_in_one_process_are_separate_clients),
        TEST_BOTH_MODES(one_thread_alternates_between_two_daemons),
        TEST_BOTH_MODES(the_library_may_be_loaded_and_unloaded),
    };
    return RUN_TESTS(tests, argc, argv);
}
