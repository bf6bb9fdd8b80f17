/* Tests that call sites reach the reports, whatever has become of the code that made the call. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "proto/wire/limits.h"
#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"
#include "tests/support/scratch.h"

static void every_form_of_call_records_its_line(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[4];
    const char *acquired[4], *released[4];
    acquired[0] = SITE(poold_acquire(user.pool, &slots[0], 0), 0);
    acquired[1] = SITE(poold_try_acquire(user.pool, &slots[1]), 0);
    acquired[2] = acquired[3] = SITE(poold_acquire_many(user.pool, &slots[2], 2, 0), 0);
    released[0] = released[1] = released[2] = SITE(poold_release_many(user.client, slots, 3), 0);
    released[3] = SITE(poold_release(user.client, slots[3].handle), 0);
    for (int i = 0; i < 4; i++) {
        json_t *slot = report_inspect(daemon, slots[i].handle);
        assert_actor(slot, "acquired", "user", acquired[i]);
        assert_actor(slot, "released", "user", released[i]);
        assert_text_at(slot, "acquired.function", __func__);
    }
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_wrapper_passes_its_callers_site(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    char file[] = "app/camera.py";
    poold_site *site = poold_site_of(file, 88, "capture");
    assert_ptr_equal(poold_site_of("app/camera.py", 88, "capture"), site);
    memset(file, 'x', strlen(file));

    poold_slot slot;
    assert_ok(poold_acquire_at(user.pool, &slot, 0, site));
    json_t *inspected = report_inspect(daemon, slot.handle);
    assert_actor(inspected, "acquired", "user", "camera.py:88");
    assert_text_at(inspected, "acquired.file", "app/camera.py");
    assert_text_at(inspected, "acquired.function", "capture");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void no_site_reads_not_recorded_rather_than_the_previous_one(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    frames_cycle(user);
    frames_cycle(user);
    poold_slot slot;
    assert_ok(poold_acquire_at(user.pool, &slot, 0, NULL));
    assert_ok(poold_release_at(user.client, slot.handle, NULL));
    assert_error(poold_release_at(user.client, slot.handle, NULL), POOLD_E_DOUBLE_RELEASE);
    json_t *event = value_only(report_events(daemon, NULL));
    assert_actor(event, "", "user", "not recorded");
    assert_actor(event, "acquired", "user", "not recorded");
    assert_actor(event, "released", "user", "not recorded");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_dead_stripped_program_is_traced_to_its_line(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    char *copy = text_of("%s/bare", daemon->folder);
    char *original = build_path("tests/programs/leaker");
    assert_status(program_run(WORDS("strip", "-o", copy, original), NULL), 0);
    struct program *run = program_run(WORDS(copy, daemon->socket),
                                      WORDS(text_of("LD_LIBRARY_PATH=%s", build_path(""))));
    assert_status(run, 0);
    require(unlink(copy) == 0);

    AWAIT(report_count(daemon, "leak") == 1);
    json_t *leak = value_only(report_events(daemon, "leak"));
    assert_actor(leak, "", "bare", run->out);
    assert_text_at(leak, "function", "forget_a_slot");
    daemon_stop(daemon);
}

static void an_unloaded_plugin_is_traced_to_its_line(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user user = frames_open(daemon, "host");
    for (int load = 0; load < 3; load++) {
        void *plugin = dlopen(build_path("tests/programs/taking_plugin.so"), RTLD_NOW);
        require(plugin);
        int (*take)(poold_pool *, poold_slot *, int *) = dlsym(plugin, "plugin_take");
        poold_slot slot;
        int line = 0;
        assert_ok(take(user.pool, &slot, &line));
        dlclose(plugin);
        assert_int_equal(procfs_count_mappings(getpid(), "taking_plugin"), 0);

        json_t *inspected = report_inspect(daemon, slot.handle);
        assert_actor(inspected, "acquired", "host", site_text("taking_plugin.c", line));
        assert_text_at(inspected, "acquired.function", "plugin_take");
    }
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void use_a_slot_and_die(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "departed");
    poold_slot slot;
    assert_ok(poold_acquire_at(user.pool, &slot, 0, poold_site_of("gone.c", 1, "take")));
    assert_ok(poold_release_at(user.client, slot.handle, poold_site_of("gone.c", 2, "give")));
    child_post(parent, slot.handle);
}

static void a_client_that_has_gone_is_still_named_in_later_reports(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct child *departed = child_start(use_a_slot_and_die, daemon);
    pid_t pid = departed->pid;
    poold_handle handle = child_take(departed);
    child_join(departed);
    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 0);

    struct user user = frames_open(daemon, "user");
    assert_error(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    json_t *event = value_only(report_events(daemon, NULL));
    assert_actor(event, "acquired", "departed", "gone.c:1");
    assert_actor(event, "released", "departed", "gone.c:2");
    assert_int_at(event, "released.pid", pid);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void assert_right_or_not_recorded(const json_t *actor, const char *site)
{
    if (strcmp(value_text(actor, "site"), "not recorded") != 0)
        assert_text_at(actor, "site", site);
}

/* This runs in a child, because a process has only one table of call sites. */
static void overfill_the_site_table(struct child *parent, void *daemon)
{
    (void)parent;
    struct user user = frames_open(daemon, "prolific");
    for (int line = 1; line < 70000; line++) {
        poold_site *site = poold_site_of("generated.c", line, "generate");
        if (line % 997 != 1)
            continue;
        poold_slot slot;
        assert_ok(poold_acquire_at(user.pool, &slot, 0, site));
        json_t *acquired = value_find(report_inspect(daemon, slot.handle), "acquired");
        assert_right_or_not_recorded(acquired, site_text("generated.c", line));
        if (line < 1000)
            assert_text_at(acquired, "function", "generate");
        assert_ok(poold_release(user.client, slot.handle));
    }
}

static void too_many_sites_never_give_a_wrong_line(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    child_join(child_start(overfill_the_site_table, daemon));
    daemon_stop(daemon);
}

static void a_protocol_clients_sites_are_bounded(void **mode)
{
    struct daemon *daemon = frames_start(*mode, LIMIT_PROTOCOL_SITES + 2, "");
    struct session session = frames_session(daemon, "script");
    for (int line = 1; line <= LIMIT_PROTOCOL_SITES + 1; line++) {
        json_t *granted = wire_call(session.wire, "acquire",
                                    value_of("{s:s,s:{s:s,s:i,s:s}}", "pool", "frames", "site",
                                             "file", "a.py", "line", line, "function", "f"));
        if (line > 1 && line < LIMIT_PROTOCOL_SITES)
            continue;
        json_t *slot = report_inspect(daemon, (poold_handle)value_int(granted, "slots.0.handle"));
        assert_actor(slot, "acquired", "script",
                     line <= LIMIT_PROTOCOL_SITES ? site_text("a.py", line) : "not recorded");
    }
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(every_form_of_call_records_its_line),
        TEST_BOTH_MODES(a_wrapper_passes_its_callers_site),
        TEST_BOTH_MODES(no_site_reads_not_recorded_rather_than_the_previous_one),
        TEST_BOTH_MODES(a_dead_stripped_program_is_traced_to_its_line),
        TEST_BOTH_MODES(an_unloaded_plugin_is_traced_to_its_line),
        TEST_BOTH_MODES(a_client_that_has_gone_is_still_named_in_later_reports),
        TEST_BOTH_MODES(too_many_sites_never_give_a_wrong_line),
        TEST_BOTH_MODES(a_protocol_clients_sites_are_bounded),
    };
    return RUN_TESTS(tests, argc, argv);
}
