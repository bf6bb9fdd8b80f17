/* `poolctl run`: its verdict, its process tree, and what it leaves behind. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"

#define CONFIG "[pool frames]\nslot_size = 100\nslots = 4\naudit = strict\n"

/* Scripts get the fixture as $SUBJECT, poolctl as $CTL, and a folder as $WORK. */
struct run {
    const char *option;
    const char *script;
    const char *const *launcher; /* words that go before poolctl */
    child_fn *prepare;
    void *context;
    const char *temporary; /* set by start(): its TMPDIR */
};

static struct program *start(struct run *run)
{
    const char *work = scratch_folder();
    run->temporary = scratch_folder();
    const char *argv[24] = {0};
    size_t count = 0;
    for (const char *const *word = run->launcher; word && *word; word++)
        argv[count++] = *word;
    const char *own[] = {build_path("poolctl"),
                         "run",
                         "--config",
                         scratch_write(work, "pools.conf", CONFIG),
                         run->option,
                         "--",
                         "sh",
                         "-c",
                         run->script};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (own[i])
            argv[count++] = own[i];
    }
    return program_start(&(struct program_options){
        .argv = argv,
        .env = WORDS(text_of("SUBJECT=%s", build_path("tests/programs/ctl_subject")),
                     text_of("CTL=%s", build_path("poolctl")), text_of("WORK=%s", work),
                     text_of("TMPDIR=%s", run->temporary)),
        .prepare = run->prepare,
        .context = run->context});
}

/* Also requires that the temporary folder was left empty. */
static struct program *finish(const struct run *run, struct program *program, int status)
{
    assert_status(program_finish(program), status);
    require(rmdir(run->temporary) == 0);
    return program;
}

static struct program *expect(const char *option, const char *script, int status)
{
    struct run run = {.option = option, .script = script};
    return finish(&run, start(&run), status);
}

static json_t *await_output(const struct program *program)
{
    AWAIT(strstr(scratch_read(program->out_path), "}\n"));
    return value_parse(scratch_read(program->out_path));
}

static void a_clean_run_keeps_the_status(void **state)
{
    (void)state;
    struct program *ctl = expect(NULL, "\"$SUBJECT\" none", 0);
    assert_string_equal(ctl->err, "poolctl: no leaks or misuse in 1 acquire\n");
    assert_contains(ctl->out, "\"acquire\"");
    expect(NULL, "\"$SUBJECT\" none; exit 42", 42);
    expect(NULL, "kill -KILL $$", 128 + SIGKILL);
    assert_string_equal(CTL_TEXT(NULL, "run", "echo", "--json", "--", "--help"),
                        "--json -- --help\n");
}

static void the_acquires_of_a_destroyed_pool_still_count(void **mode)
{
    const char *script =
        text_of("\"$CTL\" destroy frames && \"$CTL\" create frames slot_size=100 slots=1 mode=%s "
                "&& \"$SUBJECT\" double_release && \"$CTL\" destroy frames",
                (char *)*mode);
    assert_contains(expect(NULL, script, 1)->err, "found 1 double release in 1 acquire\n");
}

static void a_fault_exits_1(void **state)
{
    const char *fault = *state;
    const char *script = text_of("\"$SUBJECT\" %s; exit 7", fault);
    json_t *verdict = value_parse(expect("--json", script, 1)->err);
    assert_bool_at(verdict, "ok", false);
    assert_int_at(verdict, "command_status", 7);
    assert_int_at(verdict, text_of("counts.%s", fault), 1);

    struct program *ctl = expect("--report-only", script, 7);
    assert_contains(ctl->err, "ctl_subject.c:");
    assert_contains(ctl->err, "poolctl: found 1 ");
}

static void a_ticket_is_a_leak_unless_it_is_claimed(void **state)
{
    (void)state;
    expect(NULL, "\"$CTL\" get $(echo hello | \"$CTL\" put frames)", 0);
    json_t *verdict = value_parse(expect("--json", "\"$SUBJECT\" shared", 1)->err);
    assert_int_at(verdict, "counts.offered", 2);
    assert_bool_at(verdict, "stranded.0.reference", true);

    const char *script = "\"$CTL\" set frames offer_ttl=50ms && \"$SUBJECT\" offered &&"
                         "while \"$CTL\" leaks --fail; do sleep 0.02; done";
    assert_contains(expect(NULL, script, 1)->err, "poolctl: found 1 unclaimed slot in 1 acquire");
}

/* The daemon takes slots back in slices, and answers poolctl between them. */
static void a_client_that_is_still_being_reclaimed_is_judged(void **state)
{
    const char *config = scratch_write(
        scratch_folder(), "pools.conf",
        text_of(CONFIG "[pool many]\nslot_size = 8\nslots = 400000\n%s\n", (const char *)*state));
    struct program *ctl = CTL(NULL, "run", "--json", "--config", config, "--",
                              build_path("tests/programs/ctl_subject"), "die_with_many");
    assert_status(ctl, 1);
    json_t *verdict = value_parse(ctl->err);
    assert_int_at(verdict, "command_status", 128 + SIGKILL);
    assert_int_at(verdict, "counts.leak", 400000);
    assert_int_at(verdict, "leaks.0.count", 400000);
    assert_text_at(verdict, "leaks.0.reason", "died");
    assert_length_at(verdict, "clients", 0);
}

static bool is_being_judged(poold_client *client)
{
    json_t *result = NULL;
    assert_ok(report_try(client, "clients", NULL, &result));
    return json_array_size(value_select(value_array(result, "clients"), "name", "poolctl")) > 0;
}

static void the_verdict_waits_for_a_client_that_ends_after_the_command(void **state)
{
    (void)state;
    const char *go = text_of("%s/go", scratch_folder());
    struct run run = {.script = text_of("printf '{\"socket\": \"%%s\"}\\n' \"$POOLD_SOCKET\"; "
                                        "until test -d '%s'; do sleep 0.01; done",
                                        go)};
    struct program *ctl = start(&run);
    struct daemon private = {.socket = value_text(await_output(ctl), "socket")};
    struct ctl_holder late = ctl_hold(&private, "late", "frames", 2);
    require(mkdir(go, 0700) == 0);
    AWAIT(is_being_judged(late.client));
    poold_disconnect(late.client);
    assert_contains(finish(&run, ctl, 1)->err, "found 2 leaked slots");
    assert_lacks(ctl->err, "Not judged");
}

static void clearing_the_list_does_not_hide_a_leak(void **state)
{
    (void)state;
    const char *script =
        "\"$SUBJECT\" leak; while \"$CTL\" leaks --fail; do :; done; \"$CTL\" leaks --clear";
    assert_contains(expect(NULL, script, 1)->err, "found 1 leaked slot");
}

static void a_command_that_cannot_start_exits_127_or_126(void **state)
{
    (void)state;
    const char *folder = scratch_folder();
    struct program *ctl = CTL(NULL, "run", "--", text_of("%s/absent\033", folder));
    assert_status(ctl, 127);
    assert_contains(ctl->err, "absent\\x1b\": No such file");
    assert_status(CTL(NULL, "run", "--", scratch_write(folder, "data", "")), 126);
}

static void a_failed_daemon_exits_3_with_its_log(void **state)
{
    (void)state;
    const char *config = scratch_write(scratch_folder(), "bad.conf", "[pool a]\nslotsize = 1\n");
    struct program *ctl = CTL(NULL, "run", "--config", config, "--", "echo", "ran");
    assert_status(ctl, 3);
    assert_contains(ctl->err, "bad.conf:2: unknown key");
    assert_string_equal(ctl->out, "");

    const char *script = "kill -KILL $(\"$CTL\" ping | sed 's/.*(pid \\([0-9]*\\)).*/\\1/')";
    assert_contains(expect(NULL, script, 3)->err, "no report could be made");
    expect("--report-only", script, 0);
}

/* Leaks only once its parent, the command, has been reaped. */
#define LATE_LEAK "(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; \"$SUBJECT\" leak) &"
/* Leaves behind a grandchild that holds a slot. */
#define LEAVE(fault)                               \
    "mkfifo \"$WORK/ready\"; (\"$SUBJECT\" " fault \
    " >\"$WORK/ready\"; :) & head -n 1 \"$WORK/ready\""

static void orphans_are_waited_for(void **state)
{
    (void)state;
    struct program *ctl = expect("--grace=1m", LATE_LEAK, 1);
    assert_contains(ctl->err, "disconnected");
    assert_lacks(ctl->err, "ending what");
}

static void a_descendant_that_stays_is_ended(void **state)
{
    (void)state;
    struct program *ctl = expect("--grace=0", LEAVE("hold_stubbornly"), 1);
    assert_contains(ctl->err, "ending what the command left running");
    assert_contains(ctl->err, "died");
    assert_int_equal(kill((pid_t)value_int(value_parse(ctl->out), "pid"), 0), -1);
}

static void children_from_before_the_exec_are_left_alone(void **state)
{
    (void)state;
    /* Like a logger on its output, this child ends only when poolctl has. */
    const char *wrapper = "mkfifo \"$WORK/log\"; cat \"$WORK/log\" & exec \"$@\" >\"$WORK/log\"";
    struct run run = {
        .option = "--grace=0", .script = ":", .launcher = WORDS("sh", "-c", wrapper, "sh")};
    assert_lacks(finish(&run, start(&run), 0)->err, "left running");
}

static void signals_are_forwarded(void **state)
{
    (void)state;
    const int signals[] = {SIGTERM, SIGHUP, SIGUSR1};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct run run = {.option = "--report-only", .script = "exec \"$SUBJECT\" hold"};
        struct program *ctl = start(&run);
        await_output(ctl);
        require(kill(ctl->child->pid, signals[i]) == 0);
        assert_contains(finish(&run, ctl, 128 + signals[i])->err, "found 1 leaked slot");
    }
}

static void take_terminal(struct child *parent, void *path)
{
    (void)parent;
    require(setsid() > 0 && open(path, O_RDWR) >= 0);
}

static void ctrl_c_spares_the_daemon(void **state)
{
    (void)state;
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0) /* no /dev/pts */
        skip();
    require(grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    struct run run = {.option = "--report-only",
                      .script = "exec \"$SUBJECT\" hold",
                      .prepare = take_terminal,
                      .context = ptsname(terminal)};
    struct program *ctl = start(&run);
    await_output(ctl);
    require(write(terminal, "\003", 1) == 1);
    assert_contains(finish(&run, ctl, 128 + SIGINT)->err, "found 1 leaked slot");
    close(terminal);
}

static void the_daemon_ends_with_a_killed_poolctl(void **state)
{
    (void)state;
    require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    struct run run = {.script = "\"$CTL\" ping --json; kill -KILL $PPID"};
    struct program *ctl = program_finish(start(&run));
    assert_status(ctl, 128 + SIGKILL);
    pid_t daemon = (pid_t)value_int(value_parse(ctl->out), "pid");
    AWAIT(waitpid(daemon, NULL, WNOHANG) == daemon);
    AWAIT(waitpid(-1, NULL, WNOHANG) < 0);
    require(prctl(PR_SET_CHILD_SUBREAPER, 0) == 0);
}

static void it_works_as_pid_1(void **state)
{
    (void)state;
#define UNSHARE "unshare", "--map-root-user", "--pid", "--fork", "--kill-child"
    if (program_run(WORDS(UNSHARE, "true"), NULL)->status != 0)
        skip();
    /* LeakSanitizer needs a /proc of its own namespace. */
    struct run run = {
        .option = "--report-only",
        .script = "test $PPID = 1 || exit 9; " LEAVE("hold") "; kill -TERM 1; exec sleep 60",
        .launcher = WORDS("env", "ASAN_OPTIONS=detect_leaks=0", UNSHARE)};
    struct program *ctl = finish(&run, start(&run), 128 + SIGTERM);
    assert_contains(ctl->err, "found 1 leaked slot");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_clean_run_keeps_the_status),
        TEST_BOTH_MODES(the_acquires_of_a_destroyed_pool_still_count),
        TEST_WITH(a_fault_exits_1, "leak"),
        TEST_WITH(a_fault_exits_1, "offered"),
        TEST_WITH(a_fault_exits_1, "queued"),
        TEST(a_ticket_is_a_leak_unless_it_is_claimed),
        TEST_WITH(a_fault_exits_1, "double_release"),
        TEST_WITH(a_fault_exits_1, "invalid_release"),
        TEST_WITH(a_fault_exits_1, "overrun"),
        TEST_WITH(a_fault_exits_1, "write_after_release"),
        TEST_WITH(a_client_that_is_still_being_reclaimed_is_judged, "reset = none"),
        TEST_WITH(a_client_that_is_still_being_reclaimed_is_judged, "reset = zero"),
        TEST(the_verdict_waits_for_a_client_that_ends_after_the_command),
        TEST(clearing_the_list_does_not_hide_a_leak),
        TEST(a_command_that_cannot_start_exits_127_or_126),
        TEST(a_failed_daemon_exits_3_with_its_log),
        TEST(orphans_are_waited_for),
        TEST(a_descendant_that_stays_is_ended),
        TEST(children_from_before_the_exec_are_left_alone),
        TEST(signals_are_forwarded),
        TEST(ctrl_c_spares_the_daemon),
        TEST(the_daemon_ends_with_a_killed_poolctl),
        TEST(it_works_as_pid_1),
    };
    return RUN_TESTS(tests, argc, argv);
}
