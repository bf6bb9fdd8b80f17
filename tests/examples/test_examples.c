/* Runs each example against a daemon on examples.conf, and checks that the report names the lines
 * that the source marks with a "site:" comment. The C++ header is tested in the same way. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/await.h"
#include "tests/support/report.h"
#include "tests/support/scratch.h"

struct run {
    struct daemon *daemon;
    struct program *program;
    const char *source;
};

/* `mode` goes into every pool of examples.conf. */
static struct daemon *start_daemon(const char *mode)
{
    const char *config = "";
    char *rest = scratch_read("client/examples/examples.conf");
    for (const char *line; (line = strsep(&rest, "\n"));) {
        config = text_of("%s%s\n", config, line);
        if (strncmp(line, "[pool ", strlen("[pool ")) == 0)
            config = text_of("%smode = %s\n", config, mode);
    }
    return daemon_start("%s", config);
}

static struct run run_example_with(void **state, const char *name, const char *variable)
{
    struct run run = {start_daemon(*state), NULL, text_of("client/examples/%s.c", name)};
    run.program = program_run(WORDS(build_path(text_of("examples/%s", name))),
                              WORDS(text_of("POOLD_SOCKET=%s", run.daemon->socket), variable));
    return run;
}

static struct run run_example(void **state, const char *name, int status)
{
    struct run run = run_example_with(state, name, NULL);
    assert_status(run.program, status);
    return run;
}

/* Whatever the fault was, every slot comes back and the ledgers are sound. */
static void finish(const struct run *run, const char *pool)
{
    AWAIT(report_stat(run->daemon, pool, "in_use") == 0);
    assert_ledgers_sound(run->daemon);
    daemon_stop(run->daemon);
}

/* Returns the one line of the source that has the marker, in the form "file.c:12". */
static const char *marked_site(const struct run *run, const char *marker)
{
    const char *text = scratch_read(run->source), *comment = text_of("/* site: %s */", marker);
    const char *found = strstr(text, comment);
    if (!found || strstr(found + 1, comment))
        FAIL("%s should have %s exactly once", run->source, comment);

    int line = 1;
    for (; text < found; text++)
        line += *text == '\n';
    return text_of("%s:%d", strrchr(run->source, '/') + 1, line);
}

static void assert_actor(const struct run *run, const json_t *actor, const char *marker,
                         const char *function)
{
    assert_non_null(actor);
    assert_text_at(actor, "site", marked_site(run, marker));
    assert_text_at(actor, "file", run->source);
    assert_text_at(actor, "function", function);
}

static json_t *only_event(const struct run *run, const char *event)
{
    return value_only(report_events(run->daemon, event));
}

static void assert_no_events(const struct run *run)
{
    AWAIT(value_length(report(run->daemon, "clients", NULL), "clients") == 0);
    assert_length_at(report(run->daemon, "audit", NULL), "events", 0);
}

static json_t *only_leak(const struct run *run)
{
    AWAIT(report_count(run->daemon, "leak") > 0);
    return value_only(value_array(report(run->daemon, "leaks", NULL), "leaks"));
}

static void hello_draws_no_report(void **state)
{
    struct run run = run_example(state, "hello", 0);
    assert_string_equal(run.program->out, "hello from a slot of 65536 bytes\n");
    assert_int_equal(report_stat(run.daemon, "frames", "acquires"), 1);
    assert_no_events(&run);
    finish(&run, "frames");
}

static void hello_says_when_there_is_no_daemon(void **state)
{
    (void)state;
    const char *path = text_of("%s/absent.sock", scratch_folder());
    struct program *hello =
        program_run(WORDS(build_path("examples/hello")), WORDS(text_of("POOLD_SOCKET=%s", path)));
    assert_status(hello, 1);
    assert_contains(hello->err, path);
}

static void leak_at_exit_names_the_acquire(void **state)
{
    struct run run = run_example(state, "leak_at_exit", 0);
    json_t *leak = only_leak(&run);
    assert_actor(&run, leak, "acquire", "encode");
    assert_text_at(leak, "client", "leak_at_exit");
    assert_text_at(leak, "reason", "disconnected");
    assert_int_at(leak, "count", 2);
    assert_int_at(leak, "bytes", 2 * 65536);
    finish(&run, "frames");
}

static void killed_holder_is_named_after_its_death(void **state)
{
    struct run run = run_example(state, "killed_holding", 128 + SIGKILL);
    json_t *leak = only_leak(&run);
    assert_actor(&run, leak, "acquire", "main");
    assert_text_at(leak, "reason", "died");
    assert_int_at(leak, "count", 3);
    assert_contains(run.program->out, text_of("pid %d ", (int)value_int(leak, "pid")));
    assert_actor(&run, only_event(&run, "leak"), "acquire", "main");
    finish(&run, "frames");
}

static void overdue_slot_is_warned_of_and_returned(void **state)
{
    struct run run = run_example(state, "overdue", 0);
    json_t *warning = only_event(&run, "leak"), *returned = only_event(&run, "returned");
    assert_actor(&run, warning, "acquire", "main");
    assert_text_at(warning, "reason", "overdue");
    assert_actor(&run, returned, "release", "main");
    assert_actor(&run, value_find(returned, "acquired"), "acquire", "main");
    assert_length_at(report(run.daemon, "leaks", NULL), "leaks", 0);
    finish(&run, "jobs");
}

static void double_release_names_three_lines(void **state)
{
    struct run run = run_example(state, "double_release", 0);
    json_t *event = only_event(&run, "double_release");
    assert_actor(&run, value_find(event, "acquired"), "acquire", "main");
    assert_actor(&run, value_find(event, "released"), "first release", "drop_frame");
    assert_actor(&run, event, "second release", "main");
    assert_absent(event, "holder");
    finish(&run, "frames");
}

static void stale_release_names_the_new_holder(void **state)
{
    struct run run = run_example(state, "stale_release", 0);
    json_t *event = only_event(&run, "stale_release");
    assert_actor(&run, event, "stale release", "main");
    assert_actor(&run, value_find(event, "released"), "first release", "main");
    assert_actor(&run, value_find(event, "holder"), "holder", "main");
    /* The new holder's acquire may have overwritten the old one's, but is never shown in its
     * place. */
    if (value_find(event, "acquired.missing"))
        assert_text_at(event, "acquired.site", "not recorded");
    else
        assert_actor(&run, value_find(event, "acquired"), "acquire", "main");
    finish(&run, "single");
}

static void foreign_release_names_both_processes(void **state)
{
    struct run run = run_example(state, "foreign_release", 0);
    json_t *event = only_event(&run, "foreign_release");
    assert_actor(&run, event, "foreign release", "meddle");
    assert_text_at(event, "client", "meddler");
    assert_actor(&run, value_find(event, "acquired"), "acquire", "main");
    assert_text_at(event, "holder.client", "foreign_release");
    assert_int_not_equal(value_int(event, "pid"), value_int(event, "holder.pid"));
    finish(&run, "frames");
}

static void exhaustion_names_the_hoarder_first(void **state)
{
    struct run run = run_example(state, "exhaustion", 0);
    json_t *event = only_event(&run, "exhausted");
    assert_actor(&run, event, "victim", "main");
    assert_text_at(event, "limit", "max_slots");
    assert_length_at(event, "holders", 2);
    assert_actor(&run, value_find(event, "holders.0"), "hoarder", "fill_cache");
    assert_int_at(event, "holders.0.count", 7);
    assert_actor(&run, value_find(event, "holders.1"), "modest holder", "main");
    finish(&run, "frames");
}

static void overrun_gives_the_offset_and_lines(void **state)
{
    struct run run = run_example(state, "overrun", 0);
    json_t *event = only_event(&run, "overrun");
    assert_int_at(event, "offset", 100);
    assert_actor(&run, value_find(event, "acquired"), "acquire", "main");
    assert_actor(&run, event, "release", "main");
    finish(&run, "checked");
}

static void write_after_release_names_the_last_holder(void **state)
{
    struct run run = run_example(state, "write_after_release", 0);
    json_t *event = only_event(&run, "write_after_release");
    assert_int_at(event, "offset", 40);
    assert_actor(&run, value_find(event, "acquired"), "acquire", "main");
    assert_actor(&run, value_find(event, "released"), "release", "main");
    finish(&run, "checked");
}

static void asan_stops_at_the_use_after_release(void **state)
{
    /* This finding is expected, so it goes to stderr and not to the test runner's files. */
    struct run run = run_example_with(state, "use_after_release", "ASAN_OPTIONS=exitcode=66");
    assert_status(run.program, 66);
    assert_contains(run.program->err, "AddressSanitizer: use-after-poison");

    char *rest = strstr(run.program->err, "#0 ");
    assert_non_null(rest);
    assert_contains(strsep(&rest, "\n"), marked_site(&run, "use"));
    assert_string_equal(run.program->out, "");
    finish(&run, "frames");
}

static void scoped_slot_leaks_nothing(void **state)
{
    struct run run = run_example(state, "scoped_slot", 0);
    assert_int_equal(report_stat(run.daemon, "frames", "acquires"), 100);
    assert_no_events(&run);
    finish(&run, "frames");
}

/* Runs a scenario of programs/cxx_slot.cpp, checks its acquire, and returns who released the
 * slot. */
static json_t *run_scenario(struct run *run, const char *scenario)
{
    *run = (struct run){start_daemon("direct"), NULL, "tests/programs/cxx_slot.cpp"};
    run->program = program_run(WORDS(build_path("tests/programs/cxx_slot"), scenario),
                               WORDS(text_of("POOLD_SOCKET=%s", run->daemon->socket)));
    assert_status(run->program, 0);

    json_t *slot = report_inspect(run->daemon, strtoull(run->program->out, NULL, 10));
    assert_text_at(slot, "status", "released");
    assert_actor(run, value_find(slot, "acquired"), text_of("%s acquire", scenario), scenario);
    assert_int_equal(report_count(run->daemon, "double_release"), 0);
    finish(run, "frames");
    return value_find(slot, "released");
}

static void cxx_slot_records_its_caller(void **state)
{
    struct run run;
    const char *scenario = *state;
    json_t *released = run_scenario(&run, scenario);
    assert_actor(&run, released, text_of("%s release", scenario), scenario);
}

static void cxx_slot_records_its_implicit_releases(void **state)
{
    (void)state;
    struct run run;
    json_t *released = run_scenario(&run, "by_scope");
    assert_contains(value_text(released, "site"), "poolclient.hpp:");
    assert_text_at(released, "function", "~slot");

    released = run_scenario(&run, "by_assignment");
    assert_contains(value_text(released, "site"), "poolclient.hpp:");
    assert_text_at(released, "function", "operator=");
}

static void cxx_slot_is_handed_on_at_its_callers_lines(void **state)
{
    static const char *const scenarios[] = {"by_ticket", "by_channel"};
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        const char *scenario = scenarios[i];
        struct run run = {start_daemon(*state), NULL, "tests/programs/cxx_handoff.cpp"};
        run.program = program_run(WORDS(build_path("tests/programs/cxx_handoff"), scenario),
                                  WORDS(text_of("POOLD_SOCKET=%s", run.daemon->socket)));
        assert_status(run.program, 0);

        json_t *leak = only_leak(&run);
        assert_int_at(leak, "count", 1);
        assert_actor(&run, value_find(leak, "acquired"), "acquire", "filled");
        assert_actor(&run, value_find(leak, "sent"), text_of("%s out", scenario), scenario);
        assert_actor(&run, leak, text_of("%s in", scenario), scenario);
        assert_int_equal(json_array_size(report_events(run.daemon, NULL)), 1);
        finish(&run, "frames");
    }
}

static void cxx_messages_and_calls_leave_nothing_behind(void **state)
{
    struct run run = {start_daemon(*state), NULL, NULL};
    run.program = program_run(WORDS(build_path("tests/programs/cxx_messages")),
                              WORDS(text_of("POOLD_SOCKET=%s", run.daemon->socket)));
    assert_status(run.program, 0);
    AWAIT(value_length(report(run.daemon, "clients", NULL), "clients") == 0);
    json_t *events = report_events(run.daemon, NULL);
    for (size_t i = 0; i < json_array_size(events); i++)
        if (strcmp(value_text(json_array_get(events, i), "event"), "admin") != 0)
            assert_text_at(json_array_get(events, i), "event", "deep_channels");
    finish(&run, "frames");
}

static void demo_shows_each_fault(void **state)
{
    (void)state;
    struct program *demo = program_run(WORDS("client/examples/demo.sh", build_path(".")), NULL);
    assert_status(demo, 0);

    struct run killed = {.source = "client/examples/killed_holding.c"};
    struct run twice = {.source = "client/examples/double_release.c"};
    assert_contains(demo->out, marked_site(&killed, "acquire"));
    assert_contains(demo->out, marked_site(&twice, "first release"));
    assert_contains(demo->out, marked_site(&twice, "second release"));

    struct run pipeline = {.source = "client/examples/pipeline.c"};
    assert_contains(demo->out, marked_site(&pipeline, "acquire"));
    assert_contains(demo->out, marked_site(&pipeline, "send"));
    assert_contains(demo->out, marked_site(&pipeline, "receive"));
    assert_contains(demo->out, "recorder: frames 1-19 21-60\n");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(hello_draws_no_report),
        TEST(hello_says_when_there_is_no_daemon),
        TEST_BOTH_MODES(leak_at_exit_names_the_acquire),
        TEST_BOTH_MODES(killed_holder_is_named_after_its_death),
        TEST_BOTH_MODES(overdue_slot_is_warned_of_and_returned),
        TEST_BOTH_MODES(double_release_names_three_lines),
        TEST_BOTH_MODES(stale_release_names_the_new_holder),
        TEST_BOTH_MODES(foreign_release_names_both_processes),
        TEST_BOTH_MODES(exhaustion_names_the_hoarder_first),
        TEST_BOTH_MODES(overrun_gives_the_offset_and_lines),
        TEST_BOTH_MODES(write_after_release_names_the_last_holder),
        TEST_BOTH_MODES(asan_stops_at_the_use_after_release),
        TEST_BOTH_MODES(scoped_slot_leaks_nothing),
        TEST_WITH(cxx_slot_records_its_caller, "by_hand"),
        TEST_WITH(cxx_slot_records_its_caller, "through_wrapper"),
        TEST_WITH(cxx_slot_records_its_caller, "in_a_full_pool"),
        TEST(cxx_slot_records_its_implicit_releases),
        TEST_BOTH_MODES(cxx_messages_and_calls_leave_nothing_behind),
        TEST_BOTH_MODES(cxx_slot_is_handed_on_at_its_callers_lines),
        TEST(demo_shows_each_fault),
    };
    return RUN_TESTS(tests, argc, argv);
}
