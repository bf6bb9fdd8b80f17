/* Clients are killed and stopped at random moments, and no slot may be lost or issued twice.
 * Clients that make no mistake must cause no audit event. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

#define WORKERS 3
#define BATCH 4
#define WORDS_IN_FRAME (FRAME_SIZE / sizeof(uint64_t))

/* This is shared with the workers. */
struct workload {
    const struct daemon *daemon;
    atomic_bool stop;
    _Atomic uint64_t rounds[WORKERS];
    struct child *workers[WORKERS];
};

struct post {
    struct workload *workload;
    int index;
};

/* A slot that is issued twice gets another's stamp, and its holder aborts. */
static void stamp_and_verify(const poold_slot *slots, size_t count, uint64_t stamp)
{
    for (size_t i = 0; i < count; i++)
        for (size_t word = 0; word < WORDS_IN_FRAME; word++)
            ((volatile uint64_t *)slots[i].data)[word] = stamp + i;
    for (size_t i = 0; i < count; i++)
        for (size_t word = 0; word < WORDS_IN_FRAME; word++)
            require(((volatile uint64_t *)slots[i].data)[word] == stamp + i);
}

static void work(struct child *parent, void *context)
{
    (void)parent;
    const struct post *post = context;
    struct user user = frames_open(post->workload->daemon, "worker");
    unsigned seed = (unsigned)getpid();
    uint64_t stamp = (uint64_t)seed << 40;
    while (!post->workload->stop) {
        poold_slot slots[BATCH];
        size_t count = 1 + (size_t)rand_r(&seed) % BATCH;
        assert_ok(count == 1 ? poold_acquire(user.pool, slots, -1)
                             : poold_acquire_many(user.pool, slots, count, -1));
        stamp_and_verify(slots, count, stamp += BATCH);
        assert_ok(poold_release(user.client, slots[0].handle));
        assert_ok(poold_release_many(user.client, slots + 1, count - 1));
        post->workload->rounds[post->index]++;
    }
    poold_disconnect(user.client);
}

static void start_worker(struct workload *workload, int index)
{
    workload->workers[index] = child_start(work, &(struct post){workload, index});
}

static struct workload *workers_start(const struct daemon *daemon)
{
    struct workload *workload =
        mmap(NULL, sizeof *workload, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(workload != MAP_FAILED);
    workload->daemon = daemon;
    for (int i = 0; i < WORKERS; i++)
        start_worker(workload, i);
    return workload;
}

static void workers_finish(struct workload *workload)
{
    workload->stop = true;
    for (int i = 0; i < WORKERS; i++)
        child_join(workload->workers[i]);
    munmap(workload, sizeof *workload);
}

static void await_rounds(struct workload *workload, int index, uint64_t more)
{
    uint64_t target = workload->rounds[index] + more;
    AWAIT(workload->rounds[index] >= target);
}

static void assert_no_misuse(const struct daemon *daemon)
{
    static const char *const events[] = {"double_release",  "stale_release", "foreign_release",
                                         "invalid_release", "overrun",       "write_after_release"};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        assert_length_at(report_events(daemon, events[i]), "", 0);
}

static void kill_at_random(const char *mode, const char *settings, int kills)
{
    /* The pool is small, so that workers are also killed while they wait. */
    struct daemon *daemon = frames_start(mode, 7, settings);
    struct workload *workload = workers_start(daemon);
    unsigned seed = 1;
    for (int round = 0; round < kills; round++) {
        int index = rand_r(&seed) % WORKERS;
        if (round % 4)
            await_rounds(workload, index, 1);
        child_kill(workload->workers[index]);
        start_worker(workload, index);
    }
    workers_finish(workload);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    assert_true(report_count(daemon, "leak") > 0);
    assert_no_misuse(daemon);
    assert_frames_drain(daemon, 7);
    daemon_stop(daemon);
}

static void random_kills_lose_no_slot_and_issue_none_twice(void **mode)
{
    kill_at_random(*mode, "", 150);
}

static void random_kills_cause_no_false_report_in_a_strict_pool(void **mode)
{
    kill_at_random(*mode, "audit = strict", 60);
}

static void nobody_waits_for_a_stopped_client(void **mode)
{
    struct daemon *daemon = frames_start(*mode, WORKERS * BATCH, "");
    struct workload *workload = workers_start(daemon);
    for (int round = 0; round < 60; round++) {
        int index = round % WORKERS;
        await_rounds(workload, index, 1);
        child_pause(workload->workers[index]);
        await_rounds(workload, (index + 1) % WORKERS, 10);
        child_resume(workload->workers[index]);
    }
    workers_finish(workload);
    assert_no_misuse(daemon);
    assert_frames_drain(daemon, WORKERS * BATCH);
    daemon_stop(daemon);
}

static void run_correctly(const char *mode, const char *settings, uint64_t rounds)
{
    struct daemon *daemon = frames_start(mode, 64, settings);
    struct user reader = frames_open(daemon, "slow reader");
    poold_slot held = frames_take(reader, 'r');
    struct workload *workload = workers_start(daemon);
    for (int i = 0; i < WORKERS; i++) {
        /* Reports race with the workers, and must see nothing wrong either. */
        AWAIT((assert_ledgers_sound(daemon), workload->rounds[i] >= rounds));
        assert_filled(&held, 'r');
    }
    workers_finish(workload);
    assert_ok(poold_release(reader.client, held.handle));
    poold_disconnect(reader.client);

    assert_length_at(report_events(daemon, NULL), "", 0);
    assert_length_at(report(daemon, "leaks", NULL), "leaks", 0);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    daemon_stop(daemon);
}

static void a_long_correct_run_gives_no_event(void **state)
{
    (void)state;
    run_correctly("direct", "", 300000);
    run_correctly("brokered", "", 2000);
}

static void a_long_correct_run_gives_no_event_in_a_strict_pool(void **state)
{
    (void)state;
    run_correctly("direct", "audit = strict", 10000);
    run_correctly("brokered", "audit = strict", 1000);
}

static void die_holding_a_slot(struct child *parent, void *daemon)
{
    (void)parent;
    struct user user = frames_open(daemon, "mayfly");
    poold_slot slot;
    assert_ok(poold_acquire(user.pool, &slot, -1));
    raise(SIGKILL);
}

static void die_many_times(const struct daemon *daemon, int deaths)
{
    for (int done = 0; done < deaths; done += 10) {
        struct child *children[10];
        for (int i = 0; i < 10; i++)
            children[i] = child_start(die_holding_a_slot, (void *)daemon);
        for (int i = 0; i < 10; i++)
            assert_int_equal(child_wait(children[i]), 128 + SIGKILL);
    }
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);
}

static void the_daemon_stays_flat_over_a_thousand_deaths(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 16, "");
    die_many_times(daemon, 50);
    size_t fds = procfs_count_fds(daemon->pid);
    size_t shared = procfs_count_mappings(daemon->pid, "memfd:");
    size_t mappings = procfs_count_mappings(daemon->pid, "");
    long kibibytes = procfs_status(daemon->pid, "VmRSS");

    /* ASan finds even a single leak, and makes a fork slow, so it gets fewer deaths. */
    int deaths = TESTING_ASAN ? 100 : 1000;
    die_many_times(daemon, deaths);
    assert_int_equal(report_count(daemon, "leak"), 50 + deaths);
    AWAIT(procfs_count_fds(daemon->pid) <= fds);
    AWAIT(procfs_count_mappings(daemon->pid, "memfd:") <= shared);
    if (!TESTING_ASAN) {
        /* The history and the list of leaks are still filling up. */
        assert_in_range(procfs_count_mappings(daemon->pid, ""), 0, mappings + 8);
        assert_in_range(procfs_status(daemon->pid, "VmRSS"), 0, kibibytes + 3072);
    }
    assert_frames_drain(daemon, 16);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(random_kills_lose_no_slot_and_issue_none_twice),
        TEST_BOTH_MODES(random_kills_cause_no_false_report_in_a_strict_pool),
        TEST_BOTH_MODES(nobody_waits_for_a_stopped_client),
        TEST(a_long_correct_run_gives_no_event),
        TEST(a_long_correct_run_gives_no_event_in_a_strict_pool),
        TEST_BOTH_MODES(the_daemon_stays_flat_over_a_thousand_deaths),
    };
    return RUN_TESTS(tests, argc, argv);
}
