/* Tests the daemon and poolctl with the descriptors, limits and files that a launcher may leave. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/users.h"

#define SLOTS 4
#define MIB (1 << 20)

static struct daemon *launch(const char *more, bool is_supervised, child_fn *prepare, void *context)
{
    struct daemon *daemon = daemon_new(frames_config("direct", SLOTS, more));
    daemon->is_supervised = is_supervised;
    daemon_launch(daemon, prepare, context);
    return daemon;
}

static void assert_survives_restarts(struct daemon *daemon)
{
    struct child *holder = frames_holder(daemon, "holder", 2);
    daemon_restart(daemon, SIGUSR2);
    daemon_restart(daemon, SIGKILL);
    assert_int_equal(frames_stat(daemon, "in_use"), 2);
    frames_holder_finish(holder);
    assert_frames_drain(daemon, SLOTS);
}

static void close_streams(struct child *parent, void *digits)
{
    (void)parent;
    for (const char *digit = digits; *digit; digit++)
        close(*digit - '0');
}

static void closed_streams_cost_the_supervisor_nothing(void **digits)
{
    struct daemon *daemon = launch("", true, close_streams, *digits);
    assert_survives_restarts(daemon);
    daemon_stop(daemon);
}

static void closed_streams_cost_the_daemon_nothing(void **digits)
{
    struct daemon *daemon = launch("", false, close_streams, *digits);
    report(daemon, "reload", NULL);
    assert_frames_drain(daemon, SLOTS);
    daemon_stop(daemon);
}

static struct program *shell(const struct daemon *daemon, const char *command)
{
    return program_run(WORDS("sh", "-c", command, build_path("poolctl"), daemon->config_path),
                       WORDS(text_of("POOLD_SOCKET=%s", daemon->socket)));
}

static void poolctl_keeps_its_socket_apart_from_closed_streams(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    assert_contains(ctl_refusal(shell(daemon, "$0 stats >&-")), "cannot write the output");
    assert_status(shell(daemon, "$0 why absent <&- 2>&-"), 1);
    assert_status(shell(daemon, "$0 run --config $1 -- $0 ping <&- 2>&-"), 0);
    assert_status(shell(daemon, "$0 run --config $1 -- test ! -e /dev/fd/1 <&- >&- 2>&-"), 0);
    assert_lacks(daemon_log(daemon), "disconnecting");
    daemon_stop(daemon);
}

static void limit_data(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    require(setrlimit(RLIMIT_DATA, &(struct rlimit){256 * (rlim_t)MIB, 256 * (rlim_t)MIB}) == 0);
}

static void a_restart_fits_a_limit_on_private_memory(void **state)
{
    (void)state;
    if (TESTING_ASAN) /* its shadow is private memory */
        skip();
    struct daemon *daemon = launch("", true, limit_data, NULL);
    assert_survives_restarts(daemon);
    daemon_stop(daemon);
}

static void set_umask(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    umask(077);
}

static void the_sockets_folder_lets_everyone_through(void **state)
{
    (void)state;
    struct stat status;
    struct daemon *daemon = daemon_new(frames_config("direct", SLOTS, "writers = all\n"));
    daemon->socket = text_of("%s/run/poold/socket", daemon->folder);
    daemon_launch(daemon, set_umask, NULL);
    const char *names[] = {"", "run", "run/poold", "run/poold/socket"};
    const mode_t modes[] = {0700, 0755, 0755, 0666};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        require(stat(text_of("%s/%s", daemon->folder, names[i]), &status) == 0);
        assert_int_equal(status.st_mode & 0777, modes[i]);
    }
    daemon_stop(daemon);
}

static void a_reload_brings_back_a_deleted_socket(void **how)
{
    struct daemon *daemon = daemon_new(frames_config("direct", SLOTS, ""));
    const char *folder = text_of("%s/run", daemon->folder);
    daemon->socket = text_of("%s/socket", folder);
    daemon->is_supervised = strcmp(*how, "supervised") == 0;
    daemon_launch(daemon, NULL, NULL);
    struct wire *wire = wire_connect(daemon->socket);
    require(unlink(daemon->socket) == 0);
    wire_call(wire, "reload", NULL);
    assert_int_equal(frames_stat(daemon, "slots"), SLOTS);
    if (daemon->is_supervised)
        assert_survives_restarts(daemon);

    scratch_write(daemon->folder, "poold.conf", "nonsense\n");
    require(unlink(daemon->socket) == 0 && rmdir(folder) == 0);
    require(kill(daemon->pid, SIGHUP) == 0);
    AWAIT(wire_try_connect(daemon->socket));
    assert_int_equal(frames_stat(daemon, "slots"), SLOTS);
    daemon_stop(daemon);
    assert_int_equal(access(daemon->socket, F_OK), -1);
}

static void a_torn_audit_line_is_ended(void **state)
{
    (void)state;
    const char *log = scratch_write(scratch_folder(), "audit.jsonl", "{\"seq\":7,\"ti");
    struct daemon *daemon = launch(text_of("[daemon]\naudit_log = %s\n", log), true, NULL, NULL);
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "settings")), text_of("audit_log %s\n", log));
    report(daemon, "reload", NULL);
    daemon_restart(daemon, SIGUSR2);
    report(daemon, "reload", NULL);
    daemon_stop(daemon);
    char *whole = scratch_read(log);
    assert_string_equal(strsep(&whole, "\n"), "{\"seq\":7,\"ti");
    assert_lacks(whole, "\n\n");
    assert_int_equal(json_array_size(ctl_json_lines(whole)), 2);
}

static void enter_mock_cgroup(struct child *parent, void *folder)
{
    (void)parent;
    require(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    require(mount(folder, "/sys/fs/cgroup", NULL, MS_BIND, NULL) == 0);
}

static void show_charge(const char *cgroup, int bytes)
{
    scratch_write(cgroup, "memory.current", text_of("%d\n", bytes));
    scratch_write(cgroup, "memory.stat", text_of("shmem %d\n", bytes));
}

static void adopted_pools_count_against_the_cgroups_limit(void **state)
{
    (void)state;
    if (program_run(WORDS("unshare", "--mount", "true"), NULL)->status != 0 ||
        !strstr(scratch_read("/proc/self/cgroup"), "0::"))
        skip();
    char *cgroup = scratch_folder();
    scratch_write(cgroup, "memory.max", text_of("%d\n", 32 * MIB));
    struct daemon *daemon = launch("[pool big]\nslot_size = 1M\nslots = 16\nmax_slots = 64\n", true,
                                   enter_mock_cgroup, cgroup);
    show_charge(cgroup, 17 * MIB); /* what is shown does not count twice */
    CTL_TEXT(daemon, "prewarm", "big", "20");

    daemon_restart(daemon, SIGKILL);
    show_charge(cgroup, 0);
    assert_contains(CTL_REFUSAL(daemon, "prewarm", "big", "40"), "of its limit of 32 MiB");
    assert_contains(CTL_REFUSAL(daemon, "set", "big", "slots=40"), "of its limit of 32 MiB");
    CTL_TEXT(daemon, "shrink", "big", "--to", "16");
    CTL_TEXT(daemon, "prewarm", "big", "30");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(closed_streams_cost_the_supervisor_nothing, "012"),
        TEST_WITH(closed_streams_cost_the_supervisor_nothing, "2"),
        TEST_WITH(closed_streams_cost_the_supervisor_nothing, "0"),
        TEST_WITH(closed_streams_cost_the_daemon_nothing, "012"),
        TEST_WITH(closed_streams_cost_the_daemon_nothing, "12"),
        TEST(poolctl_keeps_its_socket_apart_from_closed_streams),
        TEST(a_restart_fits_a_limit_on_private_memory),
        TEST(the_sockets_folder_lets_everyone_through),
        TEST_WITH(a_reload_brings_back_a_deleted_socket, "alone"),
        TEST_WITH(a_reload_brings_back_a_deleted_socket, "supervised"),
        TEST(a_torn_audit_line_is_ended),
        TEST(adopted_pools_count_against_the_cgroups_limit),
    };
    return RUN_TESTS(tests, argc, argv);
}
