/* Processes are killed at random under a workload (see support/workload.h). One test kills only the
 * daemon, and the other kills and stops the workers too.
 *
 * POOLD_TORTURE raises the first test to 1,000 kills, and POOLD_SOAK_SECONDS sets the length of the
 * second. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/crash/support/workload.h"
#include "tests/support/await.h"
#include "tests/support/procfs.h"
#include "tests/support/report.h"

#define BYSTANDER_SLOTS 8
#define QUICK_KILLS (TESTING_ASAN ? 20 : 100)
#define QUICK_SECONDS (TESTING_ASAN ? 1 : 2)
#define FULL_SECONDS 600
#define FULL_KILLS 10000
/* After this many kills, the audit's history and the list of departed clients are full. */
#define WARM_KILLS 2000
#define SLACK_KIB 1024

static const char *const pool_names[] = {"direct", "brokered"};

/* The bystander holds slots throughout, and makes no call. */
struct bystander {
    poold_client *client;
    poold_pool *pools[2];
    poold_slot slots[2][WORKLOAD_SLOTS];
};

static void bystander_connect(struct bystander *bystander, struct workload *workload)
{
    bystander->client = daemon_connect(workload->daemon, "bystander");
    for (size_t i = 0; i < 2; i++) {
        assert_ok(poold_open(bystander->client, pool_names[i], &bystander->pools[i]));
        assert_ok(poold_acquire_many(bystander->pools[i], bystander->slots[i], BYSTANDER_SLOTS,
                                     AWAIT_MS));
        for (poold_slot *slot = bystander->slots[i]; slot < bystander->slots[i] + BYSTANDER_SLOTS;
             slot++) {
            workload_fill(workload, slot);
            slot->tag = *(const uint64_t *)slot->data;
        }
    }
}

/* Requires that the bystander can acquire every slot, each once. */
static void bystander_drain(struct bystander *bystander, struct workload *workload)
{
    for (size_t i = 0; i < 2; i++) {
        poold_slot *slots = bystander->slots[i];
        assert_ok(poold_acquire_many(bystander->pools[i], slots + BYSTANDER_SLOTS,
                                     WORKLOAD_SLOTS - BYSTANDER_SLOTS, AWAIT_MS));
        for (size_t j = 0; j < WORKLOAD_SLOTS; j++)
            for (size_t k = 0; k < j; k++)
                assert_ptr_not_equal(slots[j].data, slots[k].data);
        for (size_t j = 0; j < BYSTANDER_SLOTS; j++) {
            workload_verify(&slots[j]);
            assert_int_equal(*(const uint64_t *)slots[j].data, slots[j].tag);
        }
        assert_ok(poold_release_many(bystander->client, slots, WORKLOAD_SLOTS));
        AWAIT(report_stat(workload->daemon, pool_names[i], "references") == 0);
    }
    poold_disconnect(bystander->client);
    assert_ledgers_sound(workload->daemon);
    for (const char *const *event =
             WORDS("double_release", "stale_release", "foreign_release", "invalid_release");
         *event; event++)
        assert_int_equal(report_count(workload->daemon, *event), 0);
}

static void pause_at_random(unsigned most_us)
{
    usleep((unsigned)random() % most_us);
}

/* Kills the daemon, and one time in four also its successor as that starts. Returns the number of
 * kills. */
static unsigned kill_daemon(struct daemon *daemon)
{
    pid_t next = 0;
    bool kills_twice = random() % 4 == 0 && daemon_find_child(daemon) > 0;
    if (kills_twice) {
        require(kill(daemon->pid, SIGKILL) == 0);
        AWAIT((next = daemon_find_child(daemon)) && next != daemon->pid);
        daemon->pid = next;
        pause_at_random(4000);
    }
    daemon_restart(daemon, SIGKILL);
    return 1 + kills_twice;
}

static uint64_t calls_of(const struct workload *workload)
{
    uint64_t calls = 0;
    for (size_t i = 0; i < WORKLOAD_WORKERS; i++)
        calls += workload->calls[i];
    return calls;
}

/* A short run on a busy machine may have had none, so the workers go on until they have. */
static void await_hot_bursts(const struct workload *workload)
{
    AWAIT(TESTING_ASAN || (workload->hot_bursts[0] && workload->hot_bursts[1]));
    print_message("%" PRIu64 " bursts ended in a cache, and %" PRIu64 " on a circuit\n",
                  workload->hot_bursts[0], workload->hot_bursts[1]);
}

static void daemon_kills_under_load_lose_nothing(void **state)
{
    (void)state;
    static struct bystander bystander;
    struct workload *workload = workload_start(false);
    unsigned kills = 0, wanted = getenv("POOLD_TORTURE") ? 1000 : QUICK_KILLS;
    bystander_connect(&bystander, workload);
    for (const void *mark = testing_mark(); kills < wanted; testing_rewind(mark)) {
        workload_await_progress(workload);
        pause_at_random(3000);
        kills += kill_daemon(workload->daemon);
    }
    await_hot_bursts(workload);
    workload_finish(workload);
    bystander_drain(&bystander, workload);
    assert_int_equal(report_count(workload->daemon, "leak"), 0);
    print_message("%u kills, in %" PRIu64 " calls\n", kills, calls_of(workload));
    daemon_stop(workload->daemon);
}

struct footprint {
    long daemon_kib, supervisor_kib, store_kib;
    size_t daemon_fds, supervisor_fds;
};

static long store_kib(pid_t supervisor)
{
    for (size_t fd = 0, end = 4 * procfs_count_fds(supervisor) + 64; fd < end; fd++) {
        char target[64] = "", *path = text_of("/proc/%d/fd/%zu", supervisor, fd);
        struct stat status;
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "poold-state") &&
            stat(path, &status) == 0)
            return status.st_blocks / 2;
    }
    FAIL("the supervisor does not have the store");
}

/* Measures once every worker is connected and the dead ones have been reclaimed. */
static struct footprint measure(struct workload *workload, const char *when)
{
    struct daemon *daemon = workload->daemon;
    pid_t supervisor = daemon->program->child->pid;
    workload_await_progress(workload);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == WORKLOAD_WORKERS + 1);
    struct footprint found = {procfs_status(daemon->pid, "RssAnon"),
                              procfs_status(supervisor, "RssAnon"), store_kib(supervisor),
                              procfs_count_fds(daemon->pid), procfs_count_fds(supervisor)};
    print_message("%s: the daemon has %ld KiB and %zu descriptors, the supervisor %ld KiB and %zu, "
                  "and the store %ld KiB\n",
                  when, found.daemon_kib, found.daemon_fds, found.supervisor_kib,
                  found.supervisor_fds, found.store_kib);
    return found;
}

static void assert_flat(struct workload *workload, struct footprint before, bool was_warm)
{
    struct daemon *daemon = workload->daemon;
    struct footprint after = measure(workload, "at the end");
    /* A worker that has made no call since the last restart has no socket in the daemon. */
    AWAIT(procfs_count_fds(daemon->pid) <= before.daemon_fds + WORKLOAD_WORKERS + 1);
    AWAIT(procfs_count_fds(daemon->program->child->pid) <= before.supervisor_fds);
    if (TESTING_ASAN)
        return;
    assert_in_range(after.supervisor_kib, 0, before.supervisor_kib + 64);
    if (was_warm) {
        assert_in_range(after.daemon_kib, 0, before.daemon_kib + SLACK_KIB);
        assert_in_range(after.store_kib, 0, before.store_kib + SLACK_KIB);
    }
}

struct kill_counts {
    unsigned clients, daemons, stops;
};

static void stop_for_a_moment(pid_t pid, struct kill_counts *counts)
{
    require(kill(pid, SIGSTOP) == 0);
    pause_at_random(10000);
    require(kill(pid, SIGCONT) == 0);
    counts->stops++;
}

/* The daemon is not killed during one period in four, so that a leak in it has time to show. */
static void kill_or_stop_one(struct workload *workload, struct kill_counts *counts)
{
    size_t worker = (size_t)random() % WORKLOAD_WORKERS;
    long choice = random() % 10;
    if (choice < 5 || (choice < 8 && counts->clients / 500 % 4 == 3)) {
        workload_replace(workload, worker);
        counts->clients++;
        return;
    }
    const void *mark = testing_mark();
    if (choice < 8)
        counts->daemons += kill_daemon(workload->daemon);
    else
        stop_for_a_moment(choice == 8 ? workload->daemon->pid : workload->workers[worker]->pid,
                          counts);
    testing_rewind(mark);
}

static void kills_and_stops_of_all_lose_nothing(void **state)
{
    (void)state;
    static struct bystander bystander;
    const char *given = getenv("POOLD_SOAK_SECONDS");
    long seconds = given ? strtol(given, NULL, 10) : QUICK_SECONDS;
    if (seconds <= 0)
        FAIL("POOLD_SOAK_SECONDS must be a number of seconds");
    struct workload *workload = workload_start(true);
    struct kill_counts counts = {0};
    bool is_warm = false;
    bystander_connect(&bystander, workload);
    struct footprint before = measure(workload, "at the start");
    for (int64_t end = now_ms() + seconds * 1000;
         now_ms() < end || !counts.clients || !counts.daemons;) {
        if (random() % 4 == 0)
            workload_await_progress(workload);
        pause_at_random(8000);
        kill_or_stop_one(workload, &counts);
        if (!is_warm && (is_warm = counts.clients >= WARM_KILLS))
            before = measure(workload, "once warm");
    }
    assert_flat(workload, before, is_warm);
    await_hot_bursts(workload);
    workload_finish(workload);
    bystander_drain(&bystander, workload);
    print_message("%u kills of clients, %u of the daemon and %u stops, in %" PRIu64 " calls\n",
                  counts.clients, counts.daemons, counts.stops, calls_of(workload));
    if (seconds >= FULL_SECONDS)
        assert_in_range(counts.clients + counts.daemons, FULL_KILLS, UINT32_MAX);
    daemon_stop(workload->daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(daemon_kills_under_load_lose_nothing),
        TEST(kills_and_stops_of_all_lose_nothing),
    };
    srandom((unsigned)getpid());
    return RUN_TESTS(tests, argc, argv);
}
