/* Tests the leases that the daemon makes ahead for a pool with many clients. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

#define CROWD 70

struct crowd {
    struct session members[CROWD];
};

static struct crowd crowd_join(const struct daemon *daemon)
{
    struct crowd crowd;
    for (size_t i = 0; i < CROWD; i++)
        crowd.members[i] = frames_session(daemon, "member");
    wire_call(crowd.members[0].wire, "ping", NULL);
    return crowd;
}

/* Opens the pool as a new client, and requires that it was given a lease that was made ahead. */
static struct session open_ahead(const struct daemon *daemon, bool read_only)
{
    struct wire *wire = wire_connect(daemon->socket);
    json_t *hello = wire_call(wire, "hello", value_of("{s:i}", "version", 1));
    json_t *opened =
        wire_call(wire, "open", value_of("{s:s,s:b}", "pool", "frames", "read_only", read_only));
    int other = open(text_of("/proc/self/fd/%d", wire->fds[0]), O_RDONLY | O_CLOEXEC);
    struct flock by_id = {F_WRLCK, .l_start = value_int(hello, "client_id"), .l_len = 1};
    require(fcntl(other, F_OFD_GETLK, &by_id) == 0);
    close(other);
    assert_int_equal(by_id.l_type, F_UNLCK);
    assert_int_equal(fcntl(wire->fds[0], F_GETFL) & O_ACCMODE, read_only ? O_RDONLY : O_RDWR);
    return (struct session){wire, opened};
}

/* A later client's reclaim shows that the daemon has had the chance to take the held slot. */
static void assert_one_still_held(const struct daemon *daemon)
{
    int64_t leaks = report_count(daemon, "leak");
    child_kill(frames_holder(daemon, "later", 1));
    AWAIT(report_count(daemon, "leak") > leaks);
    assert_int_equal(frames_stat(daemon, "in_use"), 1);
}

static void unmap_and_await_reclaim(struct daemon *daemon, struct session session, void *base)
{
    require(munmap(base, (size_t)value_int(session.opened, "map_size")) == 0);
    AWAIT(frames_stat(daemon, "in_use") == 0);
    daemon_stop(daemon);
}

static void a_mapping_keeps_the_slots_also_across_a_restart(void **mode)
{
    struct daemon *daemon = daemon_start_supervised("%s", frames_config(*mode, 4, ""));
    crowd_join(daemon);
    struct session session = open_ahead(daemon, false);
    void *base = session_map(session);
    session_take(session);
    daemon_restart(daemon, SIGKILL);
    assert_one_still_held(daemon);
    unmap_and_await_reclaim(daemon, session, base);
}

static void the_first_mapping_still_counts_after_a_close_and_an_open(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    crowd_join(daemon);
    struct session session = open_ahead(daemon, false);
    void *base = session_map(session);
    wire_call(session.wire, "close", frames_named());
    wire_call(session.wire, "open", frames_named());
    session_take(session);
    wire_close(session.wire);
    assert_one_still_held(daemon);
    unmap_and_await_reclaim(daemon, session, base);
}

static void an_extra_descriptor_counts_too(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    crowd_join(daemon);
    struct session session = open_ahead(daemon, false);
    wire_call(session.wire, "open", value_of("{s:s,s:b}", "pool", "frames", "extra", true));
    void *base = session_map(session);
    session_take(session);
    wire_close(session.wire);
    assert_one_still_held(daemon);
    unmap_and_await_reclaim(daemon, session, base);
}

static void readers_and_writers_get_their_own_and_none_outlasts_the_crowd(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct wire *watcher = frames_session(daemon, "watcher").wire;
    AWAIT(value_length(wire_call(watcher, "clients", NULL), "clients") == 1);
    wire_call(watcher, "ping", NULL);
    size_t fds = procfs_count_fds(daemon->pid);

    struct crowd crowd = crowd_join(daemon);
    struct wire *first_reader = wire_connect(daemon->socket);
    wire_call(first_reader, "hello", value_of("{s:i}", "version", 1));
    wire_call(first_reader, "open", value_of("{s:s,s:b}", "pool", "frames", "read_only", true));
    assert_int_equal(fcntl(first_reader->fds[0], F_GETFL) & O_ACCMODE, O_RDONLY);
    wire_close(first_reader);
    for (int i = 0; i < 4; i++)
        wire_close(open_ahead(daemon, i % 2).wire);

    for (size_t i = 0; i < CROWD; i++)
        wire_close(crowd.members[i].wire);
    AWAIT(procfs_count_fds(daemon->pid) <= fds);
    daemon_stop(daemon);
}

static void the_table_of_descriptors_need_not_grow_for_a_crowd(void **state)
{
    (void)state;
    struct rlimit limit;
    struct daemon *daemon = frames_start("direct", 4, "");
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    assert_true((rlim_t)procfs_status(daemon->pid, "FDSize") >=
                (limit.rlim_max < 16384 ? limit.rlim_max : 16384));
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_mapping_keeps_the_slots_also_across_a_restart),
        TEST_BOTH_MODES(the_first_mapping_still_counts_after_a_close_and_an_open),
        TEST_BOTH_MODES(an_extra_descriptor_counts_too),
        TEST(readers_and_writers_get_their_own_and_none_outlasts_the_crowd),
        TEST(the_table_of_descriptors_need_not_grow_for_a_crowd),
    };
    return RUN_TESTS(tests, argc, argv);
}
