/* Tests that poolctl and the daemon read the same quantities, and what poolctl escapes. */
#include <string.h>

#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"

#define CONFIG "[pool frames]\nslot_size = 4K\nslots = 2\nmax_slots = 2000\n"

static void a_duration_means_the_same_everywhere(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        const char *written;
        int64_t ms;
    } cases[] = {
        {"1h30m", "90min", 5400000},
        {"2hours", "2h", 7200000},
        {" 1 Day 2 hrs\t3min 4secs ", "93784s", 93784000},
        {"+1_500\u00a0msec", "1500ms", 1500},
        {".5s", "500ms", 500},
        {"1.2345678s", "1235ms", 1235},
        {"0.1ms", "1ms", 1},
        {"0.0", "never", 0},
    };
    struct daemon *daemon = daemon_start(CONFIG "leak_after = 1m 1s\n");
    const char *before = "61s";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *set = CTL_JSON(daemon, "set", "frames", text_of("leak_after=%s", cases[i].text));
        assert_text_at(set, "changes.0.from", before);
        assert_text_at(set, "changes.0.to", cases[i].written);
        before = cases[i].written;
        /* Without channels, this does not wait, and only repeats the interval. */
        assert_int_at(CTL_JSON(daemon, "channels", "--interval", cases[i].text), "interval_ms",
                      cases[i].ms);
    }
    daemon_stop(daemon);
}

static void never_is_a_wait_without_end(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct ctl_holder holder = ctl_hold(daemon, "camera", "frames", 1);
    assert_length_at(CTL_JSON(daemon, "leaks", "--older-than", "0"), "leaks", 1);
    assert_length_at(CTL_JSON(daemon, "leaks", "--older-than", "never"), "leaks", 0);
    struct program *destroy =
        ctl_start(daemon, WORDS("destroy", "frames", "--drain", "--timeout", "Never"));
    AWAIT(strstr(CTL_TEXT(daemon, "stats"), "draining"));
    assert_ok(poold_release(holder.client, holder.slots[0].handle));
    assert_contains(ctl_output(program_finish(destroy)), "Destroyed");
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

static void a_count_is_spelt_as_in_the_file(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG "grow_by = 1\n");
    assert_int_at(CTL_JSON(daemon, "prewarm", "frames", "1_000"), "slots", 1000);
    assert_status(CTL(daemon, "prewarm", "frames", "1.000"), 2);
    daemon_stop(daemon);
}

static void invisible_characters_are_escaped(void **state)
{
    (void)state;
    assert_contains(CTL(NULL, "a\u200e\u200f\u061cb")->err,
                    "a\\xe2\\x80\\x8e\\xe2\\x80\\x8f\\xd8\\x9cb");

    /* The daemon passes these on as they are, so JSON keeps their value. */
    const char *name = "\u00e9\u00a0\u200b";
    struct daemon *daemon = daemon_start(CONFIG);
    struct ctl_holder holder = ctl_hold(daemon, name, "frames", 1);
    assert_contains(CTL_TEXT(daemon, "clients"), "\u00e9\\xc2\\xa0\\xe2\\x80\\x8b");
    const char *json = CTL_TEXT(daemon, "clients", "--json");
    assert_contains(json, "\u00e9\\u00a0\\u200b");
    assert_text_at(value_parse(json), "clients.0.name", name);
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_duration_means_the_same_everywhere),
        TEST(never_is_a_wait_without_end),
        TEST(a_count_is_spelt_as_in_the_file),
        TEST(invisible_characters_are_escaped),
    };
    return RUN_TESTS(tests, argc, argv);
}
