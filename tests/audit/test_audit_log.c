/* Tests what is written to the audit log and stderr, and that no reader or disk can stall the
 * daemon. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/scratch.h"

#define LOGGED "[daemon]\naudit_log = audit.jsonl"

static char *log_path(const struct daemon *daemon)
{
    return text_of("%s/audit.jsonl", daemon->folder);
}

/* Returns the complete lines, each of which must be JSON. */
static json_t *parse_lines(char *text)
{
    json_t *lines = value_of("[]");
    for (char *end; (end = strchr(text, '\n')); text = end + 1) {
        *end = '\0';
        json_array_append(lines, value_parse(text));
    }
    return lines;
}

static json_t *logged(const char *path, const char *event)
{
    char *text = access(path, F_OK) == 0 ? scratch_read(path) : text_of("%s", "");
    return value_select(parse_lines(text), "event", event);
}

static int64_t dropped(const struct daemon *daemon, const char *counter)
{
    return value_int(report(daemon, "stats", NULL), text_of("daemon.%s", counter));
}

static void the_log_has_the_events_as_json_lines_and_is_appended_to(void **mode)
{
    struct daemon *daemon = daemon_new(frames_config(*mode, 4, LOGGED));
    char *path = scratch_write(daemon->folder, "audit.jsonl", "{\"event\": \"earlier\"}\n");
    daemon_launch(daemon, NULL, NULL);
    child_kill(frames_holder(daemon, "victim", 3));
    AWAIT(json_array_size(logged(path, "leak")) == 1);
    assert_true(json_equal(logged(path, "leak"), report_events(daemon, "leak")));
    assert_length_at(logged(path, "earlier"), "", 1);
    daemon_stop(daemon);
}

static void a_storm_is_coalesced_in_the_log_and_complete_at_exit(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, LOGGED);
    struct user user = frames_open(daemon, "stormy");
    poold_handle handle = frames_cycle(user);
    for (int i = 0; i < 5000; i++)
        assert_error(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    daemon_stop(daemon);
    poold_disconnect(user.client);

    json_t *lines = logged(log_path(daemon), "double_release");
    assert_int_equal(total_count(lines), 5000);
    assert_in_range(json_array_size(lines), 1, 100);
    assert_in_range(strlen(daemon_log(daemon)), 0, 100000);
}

static void sighup_reopens_the_log_and_is_audited_with_its_sender(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, LOGGED);
    char *path = log_path(daemon), *rotated = text_of("%s.1", path);
    frames_misuse_variously(daemon, "before", 1);
    AWAIT(json_array_size(logged(path, "double_release")) == 1);
    require(rename(path, rotated) == 0 && kill(daemon->pid, SIGHUP) == 0);
    AWAIT(report_count(daemon, "admin") > 0 && access(path, F_OK) == 0);
    json_t *admin = report_events(daemon, "admin");
    assert_int_at(admin, "0.pid", getpid());
    assert_int_at(admin, "0.uid", getuid());

    frames_misuse_variously(daemon, "after", 1);
    daemon_stop(daemon);
    assert_text_at(value_only(logged(path, "double_release")), "client", "after");
    assert_text_at(value_only(logged(rotated, "double_release")), "client", "before");
}

static void a_log_that_cannot_be_opened_is_refused_at_start(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_new(frames_config("direct", 4, "[daemon]\naudit_log = absent/audit.jsonl"));
    daemon_spawn(daemon, NULL, NULL);
    assert_status(program_finish(daemon->program), 1);
    assert_contains(daemon->program->err, "absent/audit.jsonl");
}

static void a_full_disk_drops_lines_and_counts_them(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "[daemon]\naudit_log = /dev/full");
    frames_misuse_variously(daemon, "noisy", 100);
    AWAIT(dropped(daemon, "audit_log_dropped") == 100);
    assert_length_at(report_events(daemon, "double_release"), "", 100);
    assert_frames_drain(daemon, 4);
    daemon_stop(daemon);
}

static void misuse_until_dropped(const struct daemon *daemon, const char *counter)
{
    int made = 0;
    for (; dropped(daemon, counter) == 0; made += 1000) {
        assert_in_range(made, 0, 100000);
        frames_misuse_variously(daemon, "noisy", 1000);
    }
    assert_int_equal(report_count(daemon, "double_release"), made);
    assert_frames_drain(daemon, 4);
}

static struct daemon *start_with_fifo(int *reader)
{
    struct daemon *daemon = daemon_new(frames_config("direct", 4, LOGGED));
    require(mkfifo(log_path(daemon), 0600) == 0);
    *reader = open(log_path(daemon), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    require(*reader >= 0);
    daemon_launch(daemon, NULL, NULL);
    return daemon;
}

static void an_unread_log_stalls_neither_the_daemon_nor_its_exit(void **state)
{
    (void)state;
    int reader;
    struct daemon *daemon = start_with_fifo(&reader);
    misuse_until_dropped(daemon, "audit_log_dropped");
    daemon_stop(daemon);

    static char text[1 << 20];
    assert_true(read(reader, text, sizeof text - 1) > 0);
    assert_true(json_array_size(parse_lines(text)) > 0);
    close(reader);
}

static void a_log_whose_reader_has_left_does_not_kill_the_daemon(void **state)
{
    (void)state;
    int reader;
    struct daemon *daemon = start_with_fifo(&reader);
    close(reader);
    misuse_until_dropped(daemon, "audit_log_dropped");
    require(kill(daemon->pid, SIGHUP) == 0);
    AWAIT(report_count(daemon, "admin") > 0);
    daemon_stop(daemon);
}

static void log_to_the_parent(struct child *parent, void *context)
{
    (void)context;
    require(dup2(parent->out, STDERR_FILENO) == STDERR_FILENO);
    fcntl(STDERR_FILENO, F_SETPIPE_SZ, 4096);
}

static void an_unread_stderr_stalls_neither_the_daemon_nor_its_exit(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    daemon_launch(daemon, log_to_the_parent, NULL);
    misuse_until_dropped(daemon, "log_dropped");
    daemon_stop(daemon);
}

static void stderr_names_a_leak_and_its_line(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    child_kill(frames_holder(daemon, "victim", 3));
    AWAIT(strstr(daemon_log(daemon), frames_holder_site()));
    assert_contains(daemon_log(daemon), "victim");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(the_log_has_the_events_as_json_lines_and_is_appended_to),
        TEST_BOTH_MODES(a_storm_is_coalesced_in_the_log_and_complete_at_exit),
        TEST(sighup_reopens_the_log_and_is_audited_with_its_sender),
        TEST(a_log_that_cannot_be_opened_is_refused_at_start),
        TEST(a_full_disk_drops_lines_and_counts_them),
        TEST(an_unread_log_stalls_neither_the_daemon_nor_its_exit),
        TEST(a_log_whose_reader_has_left_does_not_kill_the_daemon),
        TEST(an_unread_stderr_stalls_neither_the_daemon_nor_its_exit),
        TEST(stderr_names_a_leak_and_its_line),
    };
    return RUN_TESTS(tests, argc, argv);
}
