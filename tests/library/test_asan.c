/* Tests that a client built with ASan is stopped at a use after release, and at nothing else. */
#include "tests/support/frames_fixture.h"
#include "tests/support/scratch.h"

static struct program *run_scenario(const struct daemon *daemon, const char *scenario)
{
    AWAIT(frames_stat(daemon, "in_use") == 0);
    return program_run(WORDS(build_path("tests/programs/asan_client"), daemon->socket, scenario),
                       WORDS("ASAN_OPTIONS=exitcode=42", "UBSAN_OPTIONS"));
}

static void assert_caught(const struct daemon *daemon, const char *scenario)
{
    struct program *run = run_scenario(daemon, scenario);
    assert_status(run, 42);
    assert_contains(run->err, "use-after-poison");
    assert_contains(run->out, "asan_client.c:");
    assert_contains(run->err, run->out);
}

static void assert_no_false_report(struct daemon *daemon)
{
    static const char *const scenarios[] = {"share", "neighbours", "closed", "refused"};
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        assert_status(run_scenario(daemon, scenarios[i]), 0);
    daemon_stop(daemon);
}

static void a_use_after_release_is_caught_at_its_line(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "");
    assert_caught(daemon, "write");
    assert_caught(daemon, "read");
    daemon_stop(daemon);
}

static void a_use_after_release_is_caught_in_a_strict_pool(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "audit = strict");
    assert_caught(daemon, "write");
    daemon_stop(daemon);
}

static void correct_use_is_not_reported(void **mode)
{
    assert_no_false_report(frames_start(*mode, 8, ""));
}

static void the_checks_of_a_strict_pool_are_not_reported(void **mode)
{
    assert_no_false_report(frames_start(*mode, 8, "audit = strict"));
}

/* ASan tracks memory in units of eight bytes, which these slots share. */
static void tightly_packed_slots_are_not_reported(void **mode)
{
    assert_no_false_report(daemon_start(
        "[pool frames]\nslot_size = 13\nalign = 1\nslots = 8\nmode = %s\n", (char *)*mode));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_use_after_release_is_caught_at_its_line),
        TEST_BOTH_MODES(a_use_after_release_is_caught_in_a_strict_pool),
        TEST_BOTH_MODES(correct_use_is_not_reported),
        TEST_BOTH_MODES(the_checks_of_a_strict_pool_are_not_reported),
        TEST_BOTH_MODES(tightly_packed_slots_are_not_reported),
    };
    return RUN_TESTS(tests, argc, argv);
}
