/* poolctl on a terminal: top, colour and progress. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/ctl/support/terminal.h"
#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"

#define CONFIG                                                  \
    "[pool spare]\nslot_size = 1M\nslots = 0\nmax_slots = 64\n" \
    "[pool frames]\nslot_size = 4K\nslots = 4\nmax_slots = 8\n"
#define RED "\033[31m"

static struct terminal *start_top(const struct daemon *daemon, const char *setting)
{
    struct terminal *top = terminal_start(daemon, setting, WORDS("top", "--interval=100ms"));
    terminal_await(top, "^TIME +EVENT$");
    return top;
}

static void quit(struct terminal *top)
{
    terminal_type(top, "q");
    assert_int_equal(terminal_finish(top), 0);
    assert_lacks(terminal_screen(top), "POOL");
}

static void release_twice(struct ctl_holder holder)
{
    assert_ok(poold_release(holder.client, holder.slots[0].handle));
    assert_error(poold_release(holder.client, holder.slots[0].handle), POOLD_E_DOUBLE_RELEASE);
}

static void churn(struct child *parent, void *daemon)
{
    (void)parent;
    struct ctl_holder holder = ctl_hold(daemon, "busy", "frames", 0);
    for (;; usleep(1000)) {
        assert_ok(poold_acquire(holder.pool, holder.slots, 0));
        assert_ok(poold_release(holder.client, holder.slots[0].handle));
    }
}

static void top_shows_usage_rates_holders_and_events(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct terminal *top = start_top(daemon, NULL);
    terminal_await(top, "^No client holds a slot");
    terminal_await(top, "^frames +\\[-{15} {15}\\] +0 +8 +16 KiB +0 +0 +0$");

    struct ctl_holder camera = ctl_hold(daemon, "camera", "frames", 3);
    terminal_await(top, "^frames +\\[#{11}-{4} {15}\\] +3 +8 +16 KiB +0 +0 +0\nspare ");
    struct ctl_holder odd = ctl_hold(daemon, "\033[2J画面", "frames", 1);
    terminal_await(top, "^camera +[0-9]+ +frames +3 +12 KiB .*ctl_tool.c:[0-9]+.*\n"
                        "\\\\x1b\\[2J画面 +[0-9]+ +frames +1 ");

    release_twice(camera);
    terminal_await(top, "^[0-9:]{8}  double release in pool \"frames\", slot [0-9], by camera");
    assert_contains(terminal_bytes(top), RED);
    poold_disconnect(odd.client);
    terminal_await(top, "^camera .*\n\nTIME.*\n.* leak in pool .*~\n.* double release");

    struct child *busy = child_start(churn, daemon);
    terminal_await(top, "^frames .* 16 KiB +0 +(0\\.[1-9]|[1-9][0-9.]*) +0$");
    child_kill(busy);
    quit(top);
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static void top_shows_channels_with_a_capped_subscriber_first(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG "[channel plan]\nmode = service\n[channel map]\n"
                                                "mode = broadcast\nhistory = 2\nmax_held = 1\n"
                                                "type = Grid\n");
    struct terminal *top = start_top(daemon, NULL);
    terminal_await(top, "^plan +service +0 +- +0 +0 +- +0 +-\nmap +broadcast +0 +0/2 +0 +0 +1 +0 ");
    struct ctl_holder user = ctl_hold(daemon, "viewer", "frames", 1);
    poold_channel *in, *out;
    assert_ok(poold_channel_open(user.client, "map", POOLD_RECV, &in));
    assert_ok(poold_channel_open(user.client, "map", POOLD_SEND, &out));
    assert_ok(poold_send_slot(out, &user.slots[0], 0));
    assert_ok(poold_recv(in, &user.slots[0], 0));
    assert_error(poold_recv(in, &user.slots[1], 0), POOLD_E_QUOTA);
    terminal_await(top, "^map +broadcast +0 +1/2 +0 +0 +1 +1 +Grid\nplan (.*\n)+viewer ");
    quit(top);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void top_follows_a_resize_and_scrolls(void **state)
{
    (void)state;
    const char *config = "";
    for (int i = 1; i <= 30; i++)
        config = text_of("%s[pool p%d]\nslot_size = 64\nslots = 1\n", config, i);
    struct daemon *daemon = daemon_start("%s", config);
    struct terminal *top = terminal_start(daemon, NULL, WORDS("top", "--interval=1h"));
    terminal_await(top, "pools 1-14 of 30");
    terminal_type(top, "\033OB");
    terminal_await(top, "pools 2-15 of 30(.*\n)+POOL.*\np2 ");
    terminal_type(top, "   ");
    terminal_await(top, "pools 17-30 of 30(.*\n)+p30 ");

    terminal_resize(top, 100, 40);
    terminal_await(top, "30 pools(.*\n)+POOL.{90}FAIL/S\np1 (.*\n)+p30 ");
    terminal_resize(top, 12, 2);
    terminal_await(top, "^poold .{5}~$");
    terminal_resize(top, 80, 24);
    terminal_await(top, "pools 1-14 of 30(.*\n)+POOL.{70}FAIL/S\n(.*\n)+No events");
    quit(top);
    daemon_stop(daemon);
}

static void top_outlives_the_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct terminal *top = start_top(daemon, NULL);
    CTL_TEXT(daemon, "create", "before", "slot_size=64", "slots=1");
    terminal_await(top, "admin action in pool \"before\"");
    child_kill(daemon->program->child);
    assert_contains(terminal_await(top, "^No answer; trying again"), "frames");

    daemon_launch(daemon, NULL, NULL);
    CTL_TEXT(daemon, "create", "after", "slot_size=64", "slots=1");
    terminal_await(top, text_of("^poold .*\\(pid %d\\)", (int)daemon->pid));
    terminal_await(top, "EVENT\n.*admin action in pool \"after\".*\n\n");

    /* A restart that falls between two updates. */
    struct child process = {.pid = terminal_pid(top)};
    child_pause(&process);
    daemon_stop(daemon);
    daemon_launch(daemon, NULL, NULL);
    child_resume(&process);
    terminal_await(top, text_of("^poold .*\\(pid %d\\)(.*\n)+No events", (int)daemon->pid));
    quit(top);
    daemon_stop(daemon);
}

static void top_keeps_its_holders_and_events_across_a_restart(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start_supervised(CONFIG);
    struct ctl_holder camera = ctl_hold(daemon, "camera", "frames", 3);
    struct terminal *top = start_top(daemon, NULL);
    CTL_TEXT(daemon, "create", "before", "slot_size=64", "slots=1");
    terminal_await(top, "admin action in pool \"before\"");
    daemon_restart(daemon, SIGKILL);
    CTL_TEXT(daemon, "create", "after", "slot_size=64", "slots=1");
    terminal_await(top, text_of("^poold .*\\(pid %d\\)(.*\n)+camera +[0-9]+ +frames +3 (.*\n)+"
                                ".*EVENT\n.*\"after\".*\n.*\"before\".*\n\n",
                                (int)daemon->pid));
    quit(top);
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static void top_ends_on_a_signal_or_a_hangup(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct terminal *top = start_top(daemon, NULL);
    require(kill(terminal_pid(top), SIGTERM) == 0);
    assert_int_equal(terminal_finish(top), 0);
    top = start_top(daemon, NULL);
    terminal_type(top, "\003");
    assert_int_equal(terminal_finish(top), 0);
    assert_in_range(terminal_hang_up(start_top(daemon, NULL)), 0, 1); /* 1: output was lost */
    daemon_stop(daemon);
}

static void top_says_why_it_cannot_start(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct program *piped = CTL(daemon, "top");
    assert_status(piped, 2);
    assert_contains(piped->err, "top needs a terminal");
    assert_contains(CTL(daemon, "top", "--interval=0")->err, "at least 100ms");
    struct terminal *top = terminal_start(daemon, "TERM=unheard-of", WORDS("top"));
    assert_int_equal(terminal_finish(top), 2);
    assert_contains(terminal_bytes(top), "\"unheard-of\" is unknown");
    daemon_stop(daemon);
    top = terminal_start(daemon, NULL, WORDS("top"));
    assert_int_equal(terminal_finish(top), 3);
    assert_contains(terminal_bytes(top), daemon->socket);
}

static const char *shown(const struct daemon *daemon, const char *setting, const char *command)
{
    struct terminal *terminal = terminal_start(daemon, setting, WORDS(command));
    assert_int_equal(terminal_finish(terminal), 0);
    return terminal_bytes(terminal);
}

static void colour_is_for_a_terminal_that_wants_it(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct ctl_holder camera = ctl_hold(daemon, "camera", "frames", 1);
    release_twice(camera);
    assert_contains(shown(daemon, NULL, "audit"), RED "20");
    assert_contains(shown(daemon, "NO_COLOR=", "stats"), "FAILURES\033[0m\r\n");
    assert_contains(shown(daemon, NULL, "check"), "\033[32mChecked");
    const char *commands[] = {"audit", "stats", "check"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_lacks(shown(daemon, "NO_COLOR=1", commands[i]), "\033");
        assert_lacks(shown(daemon, "TERM=dumb", commands[i]), "\033");
        const char *const *argv =
            WORDS(build_path("poolctl"), "--socket", daemon->socket, commands[i]);
        assert_printable(ctl_output(program_run(argv, WORDS("TERM=screen", "NO_COLOR"))));
    }

    struct terminal *top = start_top(daemon, "NO_COLOR=1");
    terminal_await(top, "double release");
    quit(top);
    assert_lacks(terminal_bytes(top), RED);
    poold_disconnect(camera.client);
    daemon_stop(daemon);
}

static void slow_down_commits(struct child *parent, void *gate)
{
    (void)parent;
    const char *options = getenv("ASAN_OPTIONS");
    setenv("ASAN_OPTIONS", text_of("%s:verify_asan_link_order=0", options ? options : ""), true);
    setenv("LD_PRELOAD", build_path("tests/programs/slow_commit_plugin.so"), true);
    setenv("COMMIT_GATE", gate, true);
}

static void a_long_commit_shows_progress(void **state)
{
    const char *command = *state;
    struct daemon *daemon = daemon_new(CONFIG);
    daemon_launch(daemon, slow_down_commits, text_of("%s/gate", daemon->folder));
    bool creates = strcmp(command, "create") == 0;
    const char *pool = creates ? "new" : "spare";
    const char *const *arguments =
        WORDS(command, pool, strcmp(command, "prewarm") ? "slots=16" : "16",
              creates ? "slot_size=1M" : NULL);
    struct terminal *terminal = terminal_start(daemon, NULL, arguments);
    terminal_await(terminal, text_of("^Committing \"%s\" .*16 MiB, [0-9]", pool));
    if (value_find(CTL_JSON(daemon, "stats", pool), "pools.0.pending_bytes"))
        terminal_await(terminal, "\\[#{5} {15}\\] 4 MiB of 16 MiB, ");

    scratch_write(daemon->folder, "gate", "");
    assert_int_equal(terminal_finish(terminal), 0);
    assert_lacks(terminal_screen(terminal), "Committing");
    assert_contains(terminal_screen(terminal), text_of("ool \"%s\"", pool));
    assert_string_equal(CTL(daemon, "prewarm", "spare", "32")->err, "");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(top_shows_usage_rates_holders_and_events),
        TEST(top_follows_a_resize_and_scrolls),
        TEST(top_outlives_the_daemon),
        TEST(top_shows_channels_with_a_capped_subscriber_first),
        TEST(top_keeps_its_holders_and_events_across_a_restart),
        TEST(top_ends_on_a_signal_or_a_hangup),
        TEST(top_says_why_it_cannot_start),
        TEST(colour_is_for_a_terminal_that_wants_it),
        TEST_WITH(a_long_commit_shows_progress, "prewarm"),
        TEST_WITH(a_long_commit_shows_progress, "create"),
        TEST_WITH(a_long_commit_shows_progress, "set"),
    };
    return RUN_TESTS(tests, argc, argv);
}
