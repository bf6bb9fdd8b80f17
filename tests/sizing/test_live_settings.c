/* Tests changing the settings of a running daemon, with set, get and reload. */
#include <signal.h>
#include <string.h>

#include "tests/support/scratch.h"
#include "tests/support/sizing_fixture.h"

static json_t *setting_entry(const struct daemon *daemon, const char *key)
{
    json_t *settings = value_array(report(daemon, "settings", frames_named()), "pools.0.settings");
    return value_only(value_select(settings, "key", key));
}

static int64_t reloads(const struct daemon *daemon)
{
    return total_count(value_select(report_events(daemon, "admin"), "action", "reload"));
}

static void hang_up_with(const struct daemon *daemon, const char *config)
{
    int64_t before = reloads(daemon);
    scratch_write(daemon->folder, basename(daemon->config_path), config);
    require(kill(daemon->pid, SIGHUP) == 0);
    AWAIT(reloads(daemon) > before);
}

static void capacity_is_read_and_set_live(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4\nmax_slots = 16");
    struct user user = frames_open(daemon, "user");
    assert_string_equal(sizing_setting(user.client, "frames", "slots"), "4");
    assert_ok(poold_set(user.client, "frames", "slots", "10"));
    assert_size(daemon, "frames", 10);
    assert_string_equal(sizing_setting(user.client, "frames", "slots"), "10");
    assert_text_at(setting_entry(daemon, "slots"), "file_value", "4");
    assert_absent(setting_entry(daemon, "max_slots"), "file_value");
    assert_ok(poold_set(user.client, "frames", "slots", "4"));
    assert_absent(setting_entry(daemon, "slots"), "file_value");

    char value[4];
    assert_error(poold_get(user.client, NULL, "memory_budget", value, sizeof value), POOLD_E_LIMIT);
    assert_error(poold_get(user.client, "frames", "slotz", value, sizeof value), POOLD_E_INVALID);
    assert_error(poold_get(user.client, "none", "slots", value, sizeof value), POOLD_E_NOT_FOUND);
    sizing_finish(daemon, user);
}

static void a_lowered_limit_spares_held_slots_and_is_met_as_they_return(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2\nmax_slots = 16");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 12);
    assert_ok(poold_set(user.client, "frames", "max_slots", "5"));
    AWAIT(frames_stat(daemon, "slots") == 12);
    sizing_release(user, slots, 12);
    AWAIT(frames_stat(daemon, "slots") == 5);
    assert_frames_drain(daemon, 5);
    sizing_finish(daemon, user);
}

static void fixed_keys_and_bad_values_change_nothing(void **mode)
{
    static const struct {
        const char *key, *value, *cause;
    } cases[] = {
        {"slot_size", "4K", "fixed"},    {"reserve", "99", "fixed"},
        {"align", "2M", "fixed"},        {"audit", "strict", "fixed"},
        {"huge_pages", "yes", "fixed"},  {"max_slots", "65", "reserve"},
        {"max_slots", "3", "slots (4)"}, {"slots", "9", "max_slots"},
        {"slots", "-1", "slots"},        {"idle_timeout", "30", "30s"},
        {"maxslots", "8", "max_slots"},  {"grow_by", "", "grow_by"},
    };
    struct daemon *daemon = sizing_start(*mode, "slots = 4\nmax_slots = 8\nreserve = 64");
    struct user user = frames_open(daemon, "user");
    json_t *before = report(daemon, "settings", NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_error(poold_set(user.client, "frames", cases[i].key, cases[i].value),
                     POOLD_E_INVALID);
        assert_contains(poold_last_error(), cases[i].cause);
    }
    const char *other_mode = strcmp(*mode, "direct") == 0 ? "brokered" : "direct";
    assert_error(poold_set(user.client, "frames", "mode", other_mode), POOLD_E_INVALID);
    assert_true(json_equal(before, report(daemon, "settings", NULL)));
    sizing_finish(daemon, user);
}

static void several_keys_are_set_together_or_not_at_all(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4\nmax_slots = 8");
    struct wire *wire = wire_connect(daemon->socket);
    json_t *request = value_of("{s:s,s:{s:i,s:s,s:s}}", "pool", "frames", "settings", "slots", 12,
                               "max_slots", "20", "order", "sideways");
    assert_text_at(wire_refused(wire, "set", request), "code", "invalid");
    assert_text_at(setting_entry(daemon, "max_slots"), "value", "8");
    json_object_del(json_object_get(request, "settings"), "order");
    assert_int_at(wire_call(wire, "set", request), "changed", 8);
    assert_size(daemon, "frames", 12);
    daemon_stop(daemon);
}

static void a_set_that_fails_for_want_of_budget_changes_nothing(void **mode)
{
    const char *other = sizing_config("other", *mode, "max_slots = 16");
    struct daemon *daemon = sizing_start(
        *mode, text_of("slots = 2\nmax_slots = 16\n%s[daemon]\nmemory_budget = 1M", other));
    struct user user = sizing_open(daemon, "other", "user");
    sizing_take(user, 14);
    int error = poold_set(user.client, "frames", "slots", "8");
    assert_string_equal(sizing_setting(user.client, "frames", "slots"), error ? "2" : "8");
    assert_size(daemon, "frames", 2);
    sizing_finish(daemon, user);
}

static void on_reload_the_file_wins_and_other_pools_stay(void **mode)
{
    const char *old = sizing_config("old", *mode, "slots = 1");
    struct daemon *daemon = sizing_start(*mode, text_of("slots = 2\n%s", old));
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 2);
    assert_ok(poold_set(user.client, "frames", "order", "fifo"));
    assert_ok(poold_set(user.client, NULL, "memory_budget", "1G"));
    poold_pool *made;
    poold_pool_definition definition = {.size = sizeof definition, .slot_size = BIG, .slots = 3};
    assert_ok(poold_open_or_create(user.client, "made", &definition, &made));
    struct child *waiter = sizing_waiter(daemon, "frames", 0);

    hang_up_with(daemon, text_of("%s%s", sizing_config("frames", *mode, "slots = 6"),
                                 sizing_config("new", *mode, "slots = 5")));
    child_join(waiter);
    AWAIT(report_stat(daemon, "new", "slots") == 5);
    assert_size(daemon, "frames", 6);
    assert_size(daemon, "made", 3);
    assert_size(daemon, "old", 1);
    assert_string_equal(sizing_setting(user.client, "frames", "order"), "lifo");
    assert_string_equal(sizing_setting(user.client, NULL, "memory_budget"), "unlimited");
    json_t *pools = value_array(report(daemon, "settings", NULL), "pools");
    assert_length_at(value_select(pools, "origin", "runtime"), "", 2);
    sizing_release(user, slots, 2);
    sizing_finish(daemon, user);
}

static void a_bad_file_changes_nothing(void **mode)
{
    static const struct {
        const char *text, *cause;
    } endings[] = {
        {"[pool frames]\nslotsize = 64K", "slotsize"},
        {"[pool frames]\nslot_size = 4K\nslots = 2", "fixed"},
        {"[pool vast]\nslot_size = 1G\nslots = 1000", "vast"},
        {"[pool huge]\nslot_size = 1G\nslots = 1000\nhuge_pages = yes", "huge pages"},
        {"[daemon]\nmemory_budget = 64K", "memory_budget"},
        {"[daemon]\naudit_log = missing/audit.log", "missing/audit.log"},
        {"[template blank]\nfile = missing.bin", "missing.bin"},
    };
    struct daemon *daemon =
        sizing_start(*mode, text_of("slots = 2\n%s", sizing_config("other", *mode, "slots = 1")));
    struct user user = frames_open(daemon, "user");
    assert_ok(poold_set(user.client, "other", "max_slots", "7"));
    json_t *before = report(daemon, "settings", NULL);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        hang_up_with(daemon, text_of("%s%s%s\n", sizing_config("other", *mode, "slots = 3"),
                                     sizing_config("new", *mode, "slots = 1"), endings[i].text));
        AWAIT(strstr(daemon_log(daemon), endings[i].cause));
        assert_true(report_try(user.client, "reload", NULL, NULL) < 0);
        assert_contains(poold_last_error(), endings[i].cause);
        assert_true(json_equal(before, report(daemon, "settings", NULL)));
    }
    assert_size(daemon, "other", 1);
    sizing_finish(daemon, user);
}

static void a_reload_counts_run_time_pools_against_the_budget(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2");
    struct user user = frames_open(daemon, "user");
    poold_pool *made;
    poold_pool_definition definition = {.size = sizeof definition, .slot_size = BIG, .slots = 20};
    assert_ok(poold_open_or_create(user.client, "made", &definition, &made));
    hang_up_with(daemon, sizing_config("frames", *mode, "slots = 2\n[daemon]\nmemory_budget = 1M"));
    assert_string_equal(sizing_setting(user.client, NULL, "memory_budget"), "unlimited");
    sizing_finish(daemon, user);
}

static void a_reload_brings_back_a_destroyed_pool(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2");
    report(daemon, "destroy", frames_named());
    report(daemon, "reload", NULL);
    struct user user = frames_open(daemon, "user");
    sizing_burst(user, 2);
    sizing_finish(daemon, user);
}

static void a_reload_fails_with_a_growth_that_fails(void **mode)
{
    const char *frames =
        sizing_config("frames", *mode, "max_slots = 16\n[daemon]\nmemory_budget = 1M");
    struct daemon *daemon = daemon_start("%s", frames);
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 16);
    scratch_write(daemon->folder, basename(daemon->config_path),
                  text_of("%s%s", frames, sizing_config("new", *mode, "slots = 4")));
    assert_error(report_try(user.client, "reload", NULL, NULL), POOLD_E_EXHAUSTED);
    assert_contains(poold_last_error(), "in force, but pool \"new\"");
    assert_contains(poold_last_error(), "memory_budget");
    sizing_release(user, slots, 16);
    assert_ok(report_try(user.client, "reload", NULL, NULL));
    assert_size(daemon, "new", 4);
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(capacity_is_read_and_set_live),
        TEST_BOTH_MODES(a_lowered_limit_spares_held_slots_and_is_met_as_they_return),
        TEST_BOTH_MODES(fixed_keys_and_bad_values_change_nothing),
        TEST_BOTH_MODES(several_keys_are_set_together_or_not_at_all),
        TEST_BOTH_MODES(a_set_that_fails_for_want_of_budget_changes_nothing),
        TEST_BOTH_MODES(on_reload_the_file_wins_and_other_pools_stay),
        TEST_BOTH_MODES(a_bad_file_changes_nothing),
        TEST_BOTH_MODES(a_reload_counts_run_time_pools_against_the_budget),
        TEST_BOTH_MODES(a_reload_brings_back_a_destroyed_pool),
        TEST_BOTH_MODES(a_reload_fails_with_a_growth_that_fails),
    };
    return RUN_TESTS(tests, argc, argv);
}
