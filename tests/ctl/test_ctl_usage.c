/* poolctl's command line, help and exit statuses. */
#include <string.h>

#include "proto/wire/limits.h"
#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"
#include "tests/support/procfs.h"

#define CONFIG "[pool frames]\nslot_size = 4K\nslots = 4\n"

static void every_listed_command_has_help_with_examples(void **state)
{
    (void)state;
    char *list = strstr(CTL_TEXT(NULL, "--help"), "Commands:\n");
    assert_non_null(list);
    strsep(&list, "\n");
    size_t count = 0;
    for (char *line; *(line = strsep(&list, "\n")); count++) {
        const char *name = text_of("%.*s", (int)strcspn(line + 2, " "), line + 2);
        const char *help = CTL_TEXT(NULL, name, "--help");
        assert_contains(help, text_of("Usage: poolctl %s", name));
        assert_contains(help, text_of("Examples:\n  poolctl %s", name));
    }
    assert_true(count >= 23);
    assert_string_equal(CTL_TEXT(NULL, "help", "why"), CTL_TEXT(NULL, "why", "-h"));
    assert_string_equal(CTL_TEXT(NULL, "--version"), "poolctl " POOLD_VERSION "\n");
}

static void mistakes_exit_2_and_name_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *arguments[6];
        const char *complaint;
    } cases[] = {
        {{NULL}, "Usage: poolctl"},
        {{"stast"}, "unknown command \"stast\"; did you mean \"stats\"?"},
        {{"zzzzzz"}, "unknown command \"zzzzzz\"\n"},
        {{"audit", "--folow"}, "did you mean \"--follow\"?"},
        {{"--follow", "audit"}, "options come after it"},
        {{"stats", "a", "b"}, "unexpected argument \"b\""},
        {{"stats", ""}, "bad POOL"},
        {{"why"}, "why needs POOL"},
        {{"run", "--"}, "run needs COMMAND"},
        {{"stats", "--socket"}, "--socket needs a value"},
        {{"audit", "--pool", "--follow"}, "--pool needs a value"},
        {{"audit", "--pool=a", "--pool=b"}, "given twice"},
        {{"stats", "--json=yes"}, "takes no value"},
        {{"leaks", "--older-than", "30"}, "with its unit"},
        {{"leaks", "--older-than", "-5s"}, "bad --older-than"},
        {{"leaks", "--older-than", "99999999999999999999d"}, "bad --older-than"},
        {{"leaks", "frames", "--clear"}, "--clear cannot be combined with POOL"},
        {{"audit", "--since", "2025-02-30"}, "bad --since"},
        {{"audit", "--since", "14:30 or so"}, "bad --since"},
        {{"audit", "--event", "double-release"}, "did you mean \"double_release\"?"},
        {{"set", "slots=1"}, "set needs POOL or --daemon"},
        {{"set", "a", "--daemon", "b=1"}, "POOL cannot be combined with --daemon"},
        {{"set", "a"}, "set needs KEY=VALUE"},
        {{"set", "a", "slots"}, "bad KEY=VALUE \"slots\""},
        {{"create", "slots=1"}, "create needs POOL"},
        {{"prewarm", "a", "4K"}, "bad SLOTS"},
        {{"shrink", "a", "--by=1", "--to=1"}, "--by cannot be combined with --to"},
        {{"shrink", "a", "--by=-1"}, "bad --by"},
        {{"destroy"}, "destroy needs POOL or --all"},
        {{"destroy", "a", "--timeout=1s"}, "--timeout needs --drain"},
        {{"reclaim", "--force"}, "reclaim needs POOL, --client or both"},
        {{"templates", "--file=a"}, "--file needs --define"},
        {{"channels", "--purge"}, "--purge needs NAME"},
        {{"channels", "--remove"}, "--remove needs NAME"},
        {{"put"}, "put needs POOL"},
        {{"put", "a", "--tag=-1"}, "bad --tag"},
        {{"get", "soon"}, "bad TICKET"},
        {{"get", "1", "--json"}, "needs --output FILE"},
        {{"inspect", "0x"}, "bad HANDLE"},
        {{"inspect", "12abc"}, "bad HANDLE"},
        {{"inspect", "18446744073709551616"}, "bad HANDLE"},
        {{"\033[2J\n\xff\xc2\x9b"}, "\\x1b[2J\\x0a\\xff\\xc2\\x9b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program *ctl = program_finish(ctl_start(NULL, cases[i].arguments));
        assert_status(ctl, 2);
        assert_contains(ctl->err, cases[i].complaint);
        assert_printable(ctl->err);
        assert_string_equal(ctl->out, "");
    }
}

static void no_daemon_exits_3_and_says_how_to_start_one(void **state)
{
    (void)state;
    const char *const *cases[] = {WORDS("stats"), WORDS("audit", "--follow"), WORDS("slots", "a"),
                                  WORDS("ping", "--wait=20ms"), WORDS("ping", "--wait", "0.02s")};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program *ctl = program_finish(ctl_start(NULL, cases[i]));
        assert_status(ctl, 3);
        assert_contains(ctl->err, "Start one with: poold --socket /");
        assert_string_equal(ctl->out, "");
    }
}

static void global_options_go_before_or_after_the_command(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    const char *before = CTL_TEXT(NULL, "--socket", daemon->socket, "--json", "ping");
    const char *after = CTL_TEXT(NULL, "ping", "--json", text_of("--socket=%s", daemon->socket));
    assert_int_at(value_parse(before), "pid", daemon->pid);
    assert_int_at(value_parse(after), "pid", daemon->pid);
    daemon_stop(daemon);
}

static void ping_waits_for_the_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(CONFIG);
    struct program *ping = ctl_start(daemon, WORDS("ping", "--wait"));
    AWAIT(procfs_count_mappings(ping->child->pid, "libdw") > 0 &&
          procfs_state(ping->child->pid) == 'S');
    daemon_launch(daemon, NULL, NULL);
    assert_contains(ctl_output(program_finish(ping)), text_of("(pid %d)", (int)daemon->pid));
    daemon_stop(daemon);
}

static void a_refusal_exits_1(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    const char *commands[] = {"stats",    "why",    "slots",   "leaks",  "advise",
                              "settings", "shrink", "destroy", "reclaim"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct program *ctl = CTL(daemon, commands[i], "nope\033[0m", "--json");
        assert_status(ctl, 1);
        assert_contains(ctl->err, "nope");
        assert_printable(ctl->err);
        assert_string_equal(ctl->out, "");
    }
    assert_status(CTL(daemon, "inspect", "0"), 1);
    daemon_stop(daemon);
}

static void lost_output_is_an_error(void **state)
{
    (void)state;
    struct program *ctl = program_run(
        WORDS("sh", "-c", "exec \"$0\" --help >/dev/full", build_path("poolctl")), NULL);
    assert_status(ctl, 1);
    assert_contains(ctl->err, "cannot write the output");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(every_listed_command_has_help_with_examples),
        TEST(mistakes_exit_2_and_name_the_cause),
        TEST(no_daemon_exits_3_and_says_how_to_start_one),
        TEST(global_options_go_before_or_after_the_command),
        TEST(ping_waits_for_the_daemon),
        TEST(a_refusal_exits_1),
        TEST(lost_output_is_an_error),
    };
    return RUN_TESTS(tests, argc, argv);
}
