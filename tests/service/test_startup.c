/* Tests starting and stopping the daemon: its socket, its command line, and pools that cannot be
 * made. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "proto/wire/limits.h"
#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"

/* Requires that the daemon refuses to start, and returns its message. */
static char *refuses_to_start(struct daemon *daemon, child_fn *prepare)
{
    daemon_spawn(daemon, prepare, NULL);
    assert_status(program_finish(daemon->program), 1);
    return daemon->program->err;
}

static void it_starts_over_the_socket_of_a_killed_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    child_kill(daemon->program->child);
    assert_int_equal(access(daemon->socket, F_OK), 0);
    daemon_launch(daemon, NULL, NULL);
    assert_frames_drain(daemon, 4);
    daemon_stop(daemon);
}

static void it_never_displaces_a_live_daemon_even_a_stopped_one(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct daemon *rival = daemon_new(frames_config("direct", 9, ""));
    rival->socket = daemon->socket;
    assert_contains(refuses_to_start(rival, NULL), daemon->socket);
    child_pause(daemon->program->child);
    assert_contains(refuses_to_start(rival, NULL), daemon->socket);
    child_resume(daemon->program->child);
    assert_int_at(report(daemon, "ping", NULL), "pid", daemon->pid);
    daemon_stop(daemon);
}

static size_t count_running(struct daemon **daemons, size_t count)
{
    size_t running = 0;
    for (size_t i = 0; i < count; i++)
        running += procfs_state(daemons[i]->pid) != 'Z';
    return running;
}

static void of_daemons_started_together_one_wins(void **state)
{
    (void)state;
    struct daemon *daemons[5];
    for (size_t i = 0; i < COUNT_OF(daemons); i++) {
        daemons[i] = daemon_new(frames_config("direct", 4, ""));
        daemons[i]->socket = daemons[0]->socket;
        daemon_spawn(daemons[i], NULL, NULL);
    }
    AWAIT(count_running(daemons, COUNT_OF(daemons)) == 1 && wire_try_connect(daemons[0]->socket));
    int64_t winner = value_int(report(daemons[0], "ping", NULL), "pid");
    for (size_t i = 0; i < COUNT_OF(daemons); i++) {
        if (daemons[i]->pid == winner)
            daemon_stop(daemons[i]);
        else
            assert_status(program_finish(daemons[i]->program), 1);
    }
}

static void it_leaves_alone_a_file_that_is_not_a_socket(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    daemon->socket = scratch_write(daemon->folder, "notes", "precious");
    assert_contains(refuses_to_start(daemon, NULL), daemon->socket);
    assert_string_equal(scratch_read(daemon->socket), "precious");
}

static void a_socket_path_that_is_too_long_is_refused(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    daemon->socket = text_of("%s/%0120d", daemon->folder, 0);
    assert_contains(refuses_to_start(daemon, NULL), "allows 107");
}

static void the_socket_is_private_and_goes_with_the_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct stat status;
    require(stat(daemon->socket, &status) == 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    require(kill(daemon->pid, SIGINT) == 0);
    assert_status(program_finish(daemon->program), 0);
    assert_int_equal(access(daemon->socket, F_OK), -1);
}

static void the_socket_may_come_from_the_environment(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    daemon->program = program_start(&(struct program_options){
        .argv = WORDS(build_path("poold"), "--config", daemon->config_path),
        .env = WORDS(text_of("POOLD_SOCKET=%s", daemon->socket)),
    });
    daemon->pid = daemon->program->child->pid;
    AWAIT(wire_try_connect(daemon->socket));
    assert_frames_drain(daemon, 4);
    daemon_stop(daemon);
}

static void a_pool_beyond_the_machines_memory_is_refused_with_the_sizes(void **state)
{
    (void)state;
    struct sysinfo machine;
    require(sysinfo(&machine) == 0);
    uint64_t gibibytes = ((machine.totalram + machine.totalswap) * machine.mem_unit >> 30) + 2;
    if (gibibytes > 999)
        skip();
    struct daemon *daemon =
        daemon_new(text_of("[pool vast]\nslot_size = 1G\nslots = %d\n", (int)gibibytes));
    /* Without the daemon's check the machine would run out of memory, so the test watches how much
     * it takes. */
    daemon_spawn(daemon, NULL, NULL);
    int64_t start = now_ms();
    AWAIT(procfs_state(daemon->pid) == 'Z' ||
          (sysinfo(&machine) == 0 && machine.sharedram > machine.totalram / 2) ||
          now_ms() - start > 5000);
    require(kill(daemon->pid, SIGKILL) == 0);
    assert_status(program_finish(daemon->program), 1);
    assert_contains(daemon->program->err, "vast");
    assert_contains(daemon->program->err, text_of("%d", (int)gibibytes));
    assert_contains(daemon->program->err, "available");
}

static void limit_file_size(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){7 << 20, 7 << 20}) == 0);
}

static void a_pool_beyond_the_file_size_limit_is_refused_with_the_sizes(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new("[pool vast]\nslot_size = 1M\nslots = 48\nreserve = 48\n");
    char *said = refuses_to_start(daemon, limit_file_size);
    assert_contains(said, "vast");
    assert_contains(said, "RLIMIT_FSIZE");
    assert_contains(said, "48");
    assert_contains(said, "7");
}

static void pools_beyond_the_budget_are_refused_with_the_sizes(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_new("[daemon]\nmemory_budget = 37M\n[pool vast]\nslot_size = 1M\nslots = 48\n");
    char *said = refuses_to_start(daemon, NULL);
    assert_contains(said, "memory_budget");
    assert_contains(said, "48");
    assert_contains(said, "37");
}

static void a_kill_while_pools_are_made_does_not_hinder_the_next_start(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new("[pool frames]\nslot_size = 64M\nslots = 4\n");
    daemon_spawn(daemon, NULL, NULL);
    AWAIT(procfs_count_mappings(daemon->pid, "memfd:poold") > 0);
    child_kill(daemon->program->child);
    poold_client *client;
    assert_error(poold_connect(daemon->socket, NULL, &client), POOLD_E_DISCONNECTED);
    daemon_launch(daemon, NULL, NULL);
    assert_frames_drain(daemon, 4);
    daemon_stop(daemon);
}

static struct program *check_config(const struct daemon *daemon)
{
    return program_run(WORDS(build_path("poold"), "--check-config", "--config", daemon->config_path,
                             "--socket", daemon->socket),
                       NULL);
}

static void check_config_only_checks(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_new(frames_config("direct", 4, "[daemon]\naudit_log = audit.jsonl"));
    assert_status(check_config(daemon), 0);
    assert_int_equal(access(daemon->socket, F_OK), -1);
    assert_int_equal(access(text_of("%s/audit.jsonl", daemon->folder), F_OK), -1);

    daemon_launch(daemon, NULL, NULL);
    assert_status(check_config(daemon), 0);
    assert_int_at(report(daemon, "ping", NULL), "pid", daemon->pid);
    daemon_stop(daemon);
}

static void a_bad_config_is_refused_with_its_line(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new("[pool frames]\nslots = 4\nslotsize = 1K\n");
    struct program *check = check_config(daemon);
    assert_status(check, 1);
    assert_contains(check->err, "poold.conf:3: unknown key \"slotsize\"");
    assert_contains(refuses_to_start(daemon, NULL), "poold.conf:3: unknown key \"slotsize\"");

    daemon->config_path = text_of("%s/absent.conf", daemon->folder);
    assert_contains(refuses_to_start(daemon, NULL), "absent.conf");
}

static void the_command_line_explains_itself(void **state)
{
    (void)state;
    const char *const *env = WORDS(text_of("POOLD_SOCKET=%s/poold.sock", scratch_folder()));
    struct program *run = program_run(WORDS(build_path("poold"), "--help"), env);
    assert_status(run, 0);
    assert_contains(run->out, "--check-config");
    run = program_run(WORDS(build_path("poold"), "--version"), env);
    assert_status(run, 0);
    assert_contains(run->out, POOLD_VERSION);
    run = program_run(WORDS(build_path("poold"), "--frobnicate"), env);
    assert_status(run, 2);
    assert_contains(run->err, "frobnicate");
    assert_status(program_run(WORDS(build_path("poold"), "poold.conf"), env), 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(it_starts_over_the_socket_of_a_killed_daemon),
        TEST(it_never_displaces_a_live_daemon_even_a_stopped_one),
        TEST(of_daemons_started_together_one_wins),
        TEST(it_leaves_alone_a_file_that_is_not_a_socket),
        TEST(a_socket_path_that_is_too_long_is_refused),
        TEST(the_socket_is_private_and_goes_with_the_daemon),
        TEST(the_socket_may_come_from_the_environment),
        TEST(a_pool_beyond_the_machines_memory_is_refused_with_the_sizes),
        TEST(a_pool_beyond_the_file_size_limit_is_refused_with_the_sizes),
        TEST(pools_beyond_the_budget_are_refused_with_the_sizes),
        TEST(a_kill_while_pools_are_made_does_not_hinder_the_next_start),
        TEST(check_config_only_checks),
        TEST(a_bad_config_is_refused_with_its_line),
        TEST(the_command_line_explains_itself),
    };
    return RUN_TESTS(tests, argc, argv);
}
