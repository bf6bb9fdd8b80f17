/* The commands that change a running daemon. */
#include <string.h>

#include "tests/support/await.h"
#include "tests/support/ctl_tool.h"

#define CONFIG "[pool frames]\nslot_size = 4K\nslots = 2\nmax_slots = 8\ngrow_by = 1\n"

static void set_differs_from_the_file_until_a_reload(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    assert_contains(CTL_TEXT(daemon, "settings"), "No value differs");
    const char *text = ctl_squeeze(CTL_TEXT(daemon, "set", "frames", "max_slots=16", "slots=4"));
    assert_contains(text, "[pool frames] max_slots 8 -> 16 until a reload: the file has 8\n");
    assert_contains(text, "now has 4 slots (16 KiB)");
    assert_int_equal(report_stat(daemon, "frames", "max_slots"), 16);
    assert_contains(CTL_TEXT(daemon, "set", "frames", "slots=4"), "No setting changed");
    assert_text_at(CTL_JSON(daemon, "set", "memory_budget=1G", "--daemon"), "changes.0.to", "1G");
    CTL_TEXT(daemon, "create", "tiles", "slot_size=1K", "slots=3");

    text = ctl_squeeze(CTL_TEXT(daemon, "settings"));
    assert_contains(text, "max_slots 16 differs from the file: a reload sets 8\n");
    assert_contains(text, "slot_size 4K fixed\n");
    assert_contains(text, "[pool tiles] not in the file: a reload leaves it alone\n");
    assert_contains(text, "3 values differ");
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "settings", "tiles")), "order lifo default\n");
    assert_text_at(CTL_JSON(daemon, "settings", "tiles"), "pools.0.origin", "runtime");

    scratch_write(daemon->folder, strrchr(daemon->config_path, '/') + 1,
                  CONFIG "[pool extra]\nslot_size = 8\nslots = 1\n");
    text = ctl_squeeze(CTL_TEXT(daemon, "reload"));
    assert_contains(text, "[pool frames] max_slots 16 -> 8\n");
    assert_contains(text, "[daemon] memory_budget 1G -> unlimited\n");
    assert_contains(text, "[pool extra] is new\n");
    assert_int_equal(report_stat(daemon, "tiles", "slots"), 3);
    assert_length_at(CTL_JSON(daemon, "reload"), "changes", 0);
    daemon_stop(daemon);
}

static void a_refused_change_changes_nothing(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    assert_contains(CTL_REFUSAL(daemon, "set", "frames", "max_slots=9", "slot_size=8K"), "fixed");
    assert_contains(CTL_REFUSAL(daemon, "set", "frames", "maxslots=9"), "\"max_slots\"?");
    scratch_write(daemon->folder, strrchr(daemon->config_path, '/') + 1, "[pool a]\nslotsize=1\n");
    assert_contains(CTL_REFUSAL(daemon, "reload"), ":2: unknown key");
    assert_int_equal(report_stat(daemon, "frames", "max_slots"), 8);
    daemon_stop(daemon);
}

static void prewarm_and_shrink_say_what_they_did(void **state)
{
    struct daemon *daemon = daemon_start(CONFIG "mode = %s\n", (const char *)*state);
    struct ctl_holder holder = ctl_hold(daemon, "camera", "frames", 1);
    assert_string_equal(CTL_TEXT(daemon, "prewarm", "frames", "8"),
                        "Pool \"frames\" gained 6 slots, and has 8 slots (32 KiB).\n");
    assert_int_at(CTL_JSON(daemon, "prewarm", "frames", "3"), "changed", 0);
    assert_contains(CTL_REFUSAL(daemon, "prewarm", "frames", "9"), "max_slots is 8");

    assert_ok(poold_pin(holder.pool, NULL));
    assert_contains(CTL_REFUSAL(daemon, "shrink", "frames"), "pinned");
    assert_contains(CTL_TEXT(daemon, "stats"), ",pinned");
    assert_ok(poold_unpin(holder.pool));
    assert_string_equal(CTL_TEXT(daemon, "shrink", "frames", "--by", "3"),
                        "Pool \"frames\" gave up 3 slots, and has 5 slots (20 KiB).\n");
    assert_int_at(CTL_JSON(daemon, "shrink", "frames"), "slots", 2);
    assert_contains(CTL_TEXT(daemon, "shrink", "frames"), "--to or --by goes below");
    assert_contains(CTL_TEXT(daemon, "shrink", "frames", "--to", "0"),
                    "1 of the 2 asked for: the rest are in use");
    assert_ok(poold_release(holder.client, holder.slots[0].handle));
    assert_text_at(CTL_JSON(daemon, "shrink", "frames", "--by", "5"), "shortfall",
                   "it had no more");
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

static void pools_are_created_and_destroyed(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    assert_bool_at(CTL_JSON(daemon, "create", "a", "slot_size=1K", "slots=2"), "created", true);
    assert_contains(CTL_TEXT(daemon, "create", "a", "slot_size=1K"), "exists already");
    assert_contains(CTL_REFUSAL(daemon, "create", "a", "slot_size=2K", "slots=2"), "slot_size=1K");
    assert_contains(CTL_REFUSAL(daemon, "create", "b", "slots=2"), "slot_size");

    CTL_TEXT(daemon, "create", "job", "slot_size=1K", "--ephemeral", "slots=2");
    assert_contains(CTL_TEXT(daemon, "stats", "job"), ",ephemeral");
    poold_disconnect(ctl_hold(daemon, "worker", "job", 0).client);
    AWAIT(value_length(report(daemon, "stats", NULL), "pools") == 2);

    assert_string_equal(CTL_TEXT(daemon, "destroy", "a"), "Destroyed pool \"a\".\n");
    assert_text_at(CTL_JSON(daemon, "destroy", "--all"), "destroyed.0", "frames");
    assert_string_equal(CTL_TEXT(daemon, "advise"), "No pools.\n");
    daemon_stop(daemon);
}

static bool is_draining(const struct daemon *daemon)
{
    return value_bool(report_pool(daemon, "frames"), "draining");
}

static void a_drain_waits_beyond_the_request_timeout(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    struct ctl_holder holder = ctl_hold(daemon, "camera", "frames", 1);
    const char *refusal = CTL_REFUSAL(daemon, "destroy", "frames");
    assert_contains(refusal, "camera");
    assert_contains(refusal, "poolctl destroy frames --drain");

    struct program *drain = ctl_start(daemon, WORDS("destroy", "frames", "--drain"));
    AWAIT(is_draining(daemon));
    child_kill(drain->child);
    AWAIT(!is_draining(daemon));

    /* Had the request timeout of 5 s ended it, the status would be 3. */
    refusal = CTL_REFUSAL(daemon, "destroy", "frames", "--drain", "--timeout", "5.2s");
    assert_contains(refusal, "Nothing was destroyed");

    drain = ctl_start(daemon, WORDS("destroy", "frames", "--drain"));
    AWAIT(is_draining(daemon));
    assert_ok(poold_release(holder.client, holder.slots[0].handle));
    assert_string_equal(ctl_output(program_finish(drain)), "Destroyed pool \"frames\".\n");
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

static void reclaim_revokes_and_only_force_reissues(void **state)
{
    struct daemon *daemon = daemon_start(CONFIG "mode = %s\n", (const char *)*state);
    struct ctl_holder camera = ctl_hold(daemon, "camera", "frames", 2);
    struct ctl_holder other = ctl_hold(daemon, "other", "frames", 1);
    assert_contains(CTL_TEXT(daemon, "reclaim", "frames", "--dry-run"), "Would revoke 3 slots");
    assert_int_at(CTL_JSON(daemon, "reclaim", "frames", "--older-than", "1h"), "count", 0);
    assert_contains(CTL_REFUSAL(daemon, "reclaim", "--client", "nobody"), "nobody");
    assert_int_equal(report_stat(daemon, "frames", "states.held"), 3);

    struct program *ctl = CTL(daemon, "reclaim", "--client", "camera");
    assert_contains(ctl_output(ctl), "Revoked 2 slots");
    assert_string_equal(ctl->err, "");
    assert_contains(CTL_TEXT(daemon, "stats", "frames"), "2 revoked, 0 idle");
    assert_contains(CTL_TEXT(daemon, "audit", "--event", "revoked"),
                    "by the operator; free once the holder notices");
    assert_error(poold_release(camera.client, camera.slots[0].handle), POOLD_E_REVOKED);
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 2);

    ctl = CTL(daemon, "reclaim", "frames", "--force", "--json");
    assert_int_at(value_parse(ctl_output(ctl)), "count", 2);
    assert_contains(ctl->err, "overwrite the next holder's data");
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 0);
    assert_contains(CTL_TEXT(daemon, "audit", "--event", "revoked"), "reissued at once");
    poold_disconnect(camera.client);
    poold_disconnect(other.client);
    daemon_stop(daemon);
}

static void an_expiry_is_told_from_a_reclaim(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG "ttl = 1ms\n");
    struct ctl_holder holder = ctl_hold(daemon, "camera", "frames", 1);
    AWAIT(report_count(daemon, "revoked") == 1);
    assert_contains(CTL_TEXT(daemon, "audit"), "past the ttl");
    assert_contains(CTL_TEXT(daemon, "stats"), "Events: 1 revoked slot");
    poold_disconnect(holder.client);
    daemon_stop(daemon);
}

static void templates_are_defined_counted_and_removed(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    const char *file = scratch_write(scratch_folder(), "spark.bin", "hello");
    assert_string_equal(CTL_TEXT(daemon, "templates"), "No templates.\n");
    assert_string_equal(CTL_TEXT(daemon, "templates", "--define", "spark", "--file", file),
                        "Defined template \"spark\" in pool \"frames\": 5 B, 0 parts.\n");
    assert_int_at(
        CTL_JSON(daemon, "templates", "--define=blast", "--pool=frames", "--parts=spark,spark*2"),
        "templates.1.parts", 3);

    poold_client *client = daemon_connect(daemon, "game");
    poold_template *spark;
    poold_slot slot;
    assert_ok(poold_template_open(client, "spark", &spark));
    assert_ok(poold_acquire_template(spark, &slot, NULL));
    assert_memory_equal(slot.data, "hello", 5);
    const char *row = "\nspark frames 5 B 0 2 1 1 1 1 0 0 4 KiB\n";
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "templates")), row);
    assert_contains(ctl_squeeze(CTL_TEXT(daemon, "stats")), row);
    assert_contains(CTL_TEXT(daemon, "slots", "frames"), "held (spark)");
    poold_disconnect(client);

    assert_contains(CTL_REFUSAL(daemon, "templates", "--define=blast", "--pool=frames"), "blast");
    CTL_TEXT(daemon, "templates", "--define=blast", "--pool=frames", "--replace");
    assert_length_at(CTL_JSON(daemon, "templates", "--remove", "spark"), "templates", 1);
    daemon_stop(daemon);
}

static void a_bad_template_names_its_fault(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start(CONFIG);
    const char *folder = scratch_folder();
    const char *files[][2] = {{text_of("%s/absent", folder), "No such file"},
                              {folder, "Is a directory"},
                              {scratch_write(folder, "empty", ""), "it is empty"},
                              {"/dev/zero", "64 MiB"}};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_contains(CTL_REFUSAL(daemon, "templates", "--define=t", "--file", files[i][0]),
                        files[i][1]);
    const char *lists[] = {"a*0", "a*65", "a*64,b", "a*2x", "a*"};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        assert_status(CTL(daemon, "templates", "--define=t", "--pool=frames", "--parts", lists[i]),
                      2);
    assert_status(CTL(daemon, "templates", "--define=t"), 2);
    assert_contains(CTL_REFUSAL(daemon, "templates", "--remove", "ghost"), "ghost");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(set_differs_from_the_file_until_a_reload),
        TEST(a_refused_change_changes_nothing),
        TEST_BOTH_MODES(prewarm_and_shrink_say_what_they_did),
        TEST(pools_are_created_and_destroyed),
        TEST(a_drain_waits_beyond_the_request_timeout),
        TEST_BOTH_MODES(reclaim_revokes_and_only_force_reissues),
        TEST(an_expiry_is_told_from_a_reclaim),
        TEST(templates_are_defined_counted_and_removed),
        TEST(a_bad_template_names_its_fault),
    };
    return RUN_TESTS(tests, argc, argv);
}
