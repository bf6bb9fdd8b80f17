/* Tests `reset = zero` and templates, which replace the bytes that a slot's last holder left. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/support/pool_helpers.h"
#include "tests/support/scratch.h"

#define LARGE ((size_t)8 << 20 | 13)

static poold_slot take_from(poold_template *from)
{
    poold_slot slot;
    assert_ok(poold_acquire_template(from, &slot, OPTIONS(.timeout_ms = AWAIT_MS)));
    return slot;
}

/* Requires `text` and then nothing but `rest`. */
static void assert_starts(poold_slot slot, const char *text, int rest)
{
    size_t length = strlen(text);
    assert_memory_equal(slot.data, text, length);
    assert_filled(&(poold_slot){.data = (char *)slot.data + length, .size = slot.size - length},
                  rest);
}

static void zero_hides_earlier_bytes_on_every_path(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "reset = zero");
    struct user user = frames_open(daemon, "user");
    const poold_source sources[] = {{.pool = user.pool}, {.pool = user.pool}};
    for (int path = 0; path < 3; path++) {
        poold_slot slots[2];
        child_kill(frames_holder(daemon, "victim", 2));
        AWAIT(frames_count_state(daemon, "idle") == 2);
        if (path == 0)
            assert_ok(poold_acquire_many(user.pool, slots, 2, 0));
        else if (path == 1)
            assert_ok(poold_acquire_assembly(user.client, sources, 2, slots, NULL));
        else
            for (size_t i = 0; i < 2; i++)
                assert_ok(poold_try_acquire(user.pool, &slots[i]));
        assert_filled(&slots[0], 0);
        assert_filled(&slots[1], 0);
        assert_ok(poold_release_all(user.client, NULL, NULL));
    }
    finish_all_free(daemon, user.client);
}

static void zero_covers_large_slots_and_starts_live(void **state)
{
    struct daemon *daemon = daemon_start("%s", pool_config("frames", *state, LARGE, 1));
    struct user user = frames_open(daemon, "user");
    frames_cycle(user);
    assert_ok(poold_set(user.client, "frames", "reset", "zero"));
    poold_slot slot = frames_await_slot(user);
    assert_filled(&slot, 0);
    memset(slot.data, 'a', slot.size);
    poold_disconnect(user.client);

    struct session session = frames_session(daemon, "plain");
    slot.data = session_map(session);
    wire_call(session.wire, "acquire", value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", -1));
    assert_filled(&slot, 0);
    munmap(slot.data, (size_t)value_int(session.opened, "map_size"));
    wire_close(session.wire);
    finish_all_free(daemon, NULL);
}

/* The daemon clears a large slot in steps, which must end with the request that they were for. */
static void a_cancelled_reset_spares_the_next_holder(void **state)
{
    struct daemon *daemon =
        daemon_start("%sreset = zero\n", pool_config("frames", *state, LARGE, 1));
    struct user user = frames_open(daemon, "user");
    for (int round = 0; round < 4; round++) {
        poold_pending *pending = NULL;
        assert_ok(poold_acquire_start(user.pool, 1, NULL, &pending));
        poold_pending_cancel(pending);
        poold_slot slot = frames_await_slot(user);
        assert_filled(&slot, 0);
        memset(slot.data, 'a', slot.size);
        await_deadlines(daemon, 10);
        assert_filled(&slot, 'a');
        assert_ok(poold_release(user.client, slot.handle));
    }
    finish_all_free(daemon, user.client);
}

static void only_the_templates_own_bytes_are_copied(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_template *spark = frames_template(user.client, "spark", "sparkle");
    assert_ptr_equal(poold_template_pool(spark), user.pool);
    frames_cycle(user);
    poold_slot slot = take_from(spark);
    assert_starts(slot, "sparkle", 'c');
    assert_ok(poold_release(user.client, slot.handle));
    assert_ok(poold_set(user.client, "frames", "reset", "zero"));
    assert_starts(take_from(spark), "sparkle", 0);
    assert_int_equal(frames_stat(daemon, "template_bytes"), 7);
    finish_all_free(daemon, user.client);
}

static void a_large_template_arrives_whole(void **state)
{
    struct daemon *daemon = daemon_start("%s", pool_config("frames", *state, LARGE, 1));
    struct user user = frames_open(daemon, "user");
    unsigned char *bytes = testing_defer(free, malloc(LARGE + 1));
    const size_t lengths[] = {49152, 49153, 98304, LARGE};
    require(bytes);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        poold_template *big = NULL;
        for (size_t at = 0; at < lengths[i]; at++)
            bytes[at] = (unsigned char)((at + i) % 251);
        assert_ok(poold_template_define(
            user.client, "big", TEMPLATE(.bytes = bytes, .length = lengths[i], .replace = 1)));
        assert_ok(poold_template_open(user.client, "big", &big));
        poold_slot slot = take_from(big);
        assert_true(memcmp(slot.data, bytes, lengths[i]) == 0);
        memset(slot.data, 0, slot.size);
        assert_ok(poold_template_apply(big, slot.handle));
        assert_true(memcmp(slot.data, bytes, lengths[i]) == 0);
        assert_ok(poold_release(user.client, slot.handle));
    }
    assert_error(
        poold_template_define(user.client, "huge",
                              TEMPLATE(.pool_name = "frames", .bytes = bytes, .length = LARGE + 1)),
        POOLD_E_INVALID);
    assert_memory_equal(take_from(frames_template(user.client, "small", "abc")).data, "abc", 3);
    finish_all_free(daemon, user.client);
}

static void apply_needs_a_held_slot_that_fits(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, pool_config("tiny", *state, 4, 1));
    struct user user = frames_open(daemon, "user"), other = frames_open(daemon, "other");
    poold_template *spark = frames_template(user.client, "spark", "sparkle");
    poold_slot mine = frames_take(user, 'a'), theirs = frames_take(other, 'b'), tiny;
    assert_ok(poold_template_apply(spark, mine.handle));
    assert_starts(mine, "sparkle", 'a');
    assert_error(poold_template_apply(spark, theirs.handle), POOLD_E_NOT_OWNER);
    assert_filled(&theirs, 'b');
    assert_ok(poold_acquire(open_pool(user.client, "tiny"), &tiny, 0));
    assert_error(poold_template_apply(spark, tiny.handle), POOLD_E_INVALID);
    assert_ok(poold_release(user.client, mine.handle));
    assert_true(poold_template_apply(spark, mine.handle) < 0);
    assert_int_at(report_template(daemon, "spark"), "in_use", 0);
    poold_disconnect(other.client);
    finish_all_free(daemon, user.client);
}

static void an_open_template_follows_redefinitions(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, pool_config("apart", *state, 64, 1));
    struct user user = frames_open(daemon, "user"), admin = frames_open(daemon, "admin");
    poold_template *spark = frames_template(user.client, "spark", "one");
    poold_slot first = take_from(spark), slot;
    poold_template_definition *what = TEMPLATE(.pool_name = "frames", .bytes = "one", .length = 3);
    assert_ok(poold_template_define(admin.client, "spark", what));
    what->bytes = "two";
    assert_error(poold_template_define(admin.client, "spark", what), POOLD_E_CONFLICT);
    what->replace = 1;
    assert_ok(poold_template_define(admin.client, "spark", what));
    assert_starts(take_from(spark), "two", 0);
    assert_starts(first, "one", 0);

    what->pool_name = "apart";
    assert_ok(poold_template_define(admin.client, "spark", what));
    assert_int_equal(take_from(spark).size, 64);
    assert_ok(poold_template_remove(admin.client, "spark"));
    assert_error(poold_acquire_template(spark, &slot, NULL), POOLD_E_NOT_FOUND);
    frames_template(admin.client, "spark", "three");
    assert_starts(take_from(spark), "three", 0);
    assert_int_at(report_template(daemon, "spark"), "in_use", 1);
    assert_ok(poold_release_all(user.client, NULL, NULL));
    assert_int_at(report_template(daemon, "spark"), "in_use", 0);
    poold_disconnect(admin.client);
    finish_all_free(daemon, user.client);
}

static void a_file_template_follows_reloads(void **state)
{
    struct daemon *daemon = daemon_new(frames_config(*state, 4, "[template spark]\nfile = s.bin"));
    scratch_write(daemon->folder, "s.bin", "one");
    daemon_launch(daemon, NULL, NULL);
    poold_client *client = daemon_connect(daemon, "user");
    poold_template *spark = NULL;
    assert_error(poold_template_open(client, "absent", &spark), POOLD_E_NOT_FOUND);
    assert_ok(poold_template_open(client, "spark", &spark));
    scratch_write(daemon->folder, "s.bin", "second");
    assert_starts(take_from(spark), "one", 0);
    require(kill(daemon->pid, SIGHUP) == 0);
    AWAIT(value_int(report_template(daemon, "spark"), "template_bytes") == 6);
    assert_starts(take_from(spark), "second", 0);

    scratch_write(daemon->folder, "s.bin", text_of("%*s", FRAME_SIZE + 1, "too long"));
    assert_true(report_try(client, "reload", NULL, NULL) < 0);
    assert_starts(take_from(spark), "second", 0);
    assert_int_at(report_template(daemon, "spark"), "in_use", 3);
    finish_all_free(daemon, client);
}

static void the_protocol_acquires_and_applies_templates(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "");
    struct user user = frames_open(daemon, "user");
    frames_template(user.client, "spark", "sparkle");
    frames_template(user.client, "smoke", "SM");
    struct session session = frames_session(daemon, "plain");
    unsigned char *base = session_map(session);
    json_t *spark = value_of("{s:s,s:i}", "template", "spark", "count", 2);
    assert_int_at(wire_call(session.wire, "template_open", spark), "size", 7);
    json_t *granted = wire_call(session.wire, "acquire", spark);
    json_t *apply = handle_named((poold_handle)value_int(granted, "slots.1.handle"));
    json_object_set_new(apply, "template", json_string("smoke"));
    wire_call(session.wire, "apply", apply);
    assert_string_equal((char *)base + value_int(granted, "slots.0.offset"), "sparkle");
    assert_string_equal((char *)base + value_int(granted, "slots.1.offset"), "SMarkle");
    assert_int_at(report_template(daemon, "spark"), "in_use", 1);
    assert_int_at(report_template(daemon, "smoke"), "in_use", 1);
    munmap(base, (size_t)value_int(session.opened, "map_size"));
    wire_close(session.wire);
    finish_all_free(daemon, user.client);
}

static void hold_sparks(struct child *parent, void *daemon)
{
    poold_template *spark = NULL;
    assert_ok(poold_template_open(daemon_connect(daemon, "victim"), "spark", &spark));
    for (int i = 0; i < 3; i++)
        take_from(spark);
    child_post(parent, 0);
    child_linger();
}

static void stats_count_each_template(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_template *spark = frames_template(user.client, "spark", "sparkle");
    poold_template *smoke = frames_template(user.client, "smoke", "sm");
    struct child *victim = child_start(hold_sparks, daemon);
    child_take(victim);
    poold_slot slot = take_from(smoke), none;
    assert_error(poold_acquire_template(smoke, &none, NULL), POOLD_E_EXHAUSTED);
    assert_int_at(report_template(daemon, "spark"), "in_use", 3);
    child_kill(victim);
    AWAIT(value_int(report_template(daemon, "spark"), "in_use") == 0);
    assert_ok(poold_release(user.client, slot.handle));
    frames_take(user, 'a');
    take_from(spark);

    json_t *sparks = report_template(daemon, "spark");
    assert_int_at(sparks, "in_use", 1);
    assert_int_at(sparks, "peak", 3);
    assert_int_at(sparks, "acquires", 4);
    assert_int_at(sparks, "failures", 0);
    json_t *smokes = report_template(daemon, "smoke");
    assert_int_at(smokes, "in_use", 0);
    assert_int_at(smokes, "peak", 1);
    assert_int_at(smokes, "acquires", 1);
    assert_int_at(smokes, "failures", 1);
    finish_all_free(daemon, user.client);
}

static void a_templates_peak_and_growths_are_its_own(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "max_slots = 8\ngrow_by = 1");
    struct user user = frames_open(daemon, "user");
    poold_template *spark = frames_template(user.client, "spark", "sparkle");
    for (int burst = 0; burst < 5; burst++) {
        poold_slot slots[] = {take_from(spark), take_from(spark), take_from(spark)};
        assert_ok(poold_release_many(user.client, slots, 3));
    }
    json_t *stats = report_template(daemon, "spark");
    assert_int_at(stats, "peak", 3);
    assert_int_at(stats, "acquires", 15);
    assert_int_at(stats, "growths", frames_stat(daemon, "growths"));
    finish_all_free(daemon, user.client);
}

static int define_in(poold_client *client, const char *pool, const char *name, const char *part)
{
    return poold_template_define(client, name,
                                 TEMPLATE(.pool_name = pool, .parts = WORDS(part), .replace = 1));
}

static void assert_has_its_part(const struct daemon *daemon, const char *name)
{
    poold_client *client = daemon_connect(daemon, "user");
    poold_template *whole;
    poold_slot slot;
    assert_ok(poold_template_open(client, name, &whole));
    assert_ok(poold_acquire_template(whole, &slot, NULL));
    assert_ok(poold_release(client, slot.handle));
    poold_disconnect(client);
}

static void a_destroy_takes_no_part_from_another_pools_template(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, pool_config("bits", *state, 64, 2));
    poold_client *client = daemon_connect(daemon, "admin");
    assert_ok(define_in(client, "bits", "spark", NULL));
    assert_ok(define_in(client, "frames", "blast", "spark"));
    assert_error(poold_destroy(client, "bits", -1), POOLD_E_CONFLICT);
    assert_contains(poold_last_error(), "\"blast\"");
    assert_has_its_part(daemon, "blast");
    assert_ok(poold_destroy(client, NULL, 0));
    poold_disconnect(client);
    daemon_stop(daemon);
}

static void an_ephemeral_pool_lends_no_part(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "");
    poold_client *client = daemon_connect(daemon, "admin");
    poold_pool *brief;
    poold_pool_definition definition = {.size = sizeof definition, .slot_size = 64, .ephemeral = 1};
    definition.slots = 2;
    assert_ok(poold_open_or_create(client, "brief", &definition, &brief));
    assert_ok(define_in(client, "brief", "spark", NULL));
    assert_error(define_in(client, "frames", "blast", "spark"), POOLD_E_INVALID);
    assert_contains(poold_last_error(), "ephemeral");
    assert_ok(define_in(client, "brief", "flash", "spark"));
    assert_ok(define_in(client, "frames", "spark", NULL));
    assert_ok(define_in(client, "frames", "blast", "spark"));
    assert_error(define_in(client, "brief", "spark", NULL), POOLD_E_INVALID);
    finish_all_free(daemon, client);
}

static void a_changed_file_takes_no_part_from_a_run_time_template(void **state)
{
    const char *frames = pool_config("frames", *state, 64, 2);
    struct daemon *daemon = daemon_start_supervised("%s%s[template spark]\npool = bits\n", frames,
                                                    pool_config("bits", *state, 64, 2));
    poold_client *client = daemon_connect(daemon, "admin");
    assert_ok(define_in(client, "frames", "blast", "spark"));
    poold_disconnect(client);
    for (size_t slot_size = 64; slot_size <= 128; slot_size *= 2) {
        scratch_write(daemon->folder, basename(daemon->config_path),
                      text_of("%s%s", frames, pool_config("bits", *state, slot_size, 2)));
        if (slot_size == 64)
            report(daemon, "reload", NULL);
        else
            daemon_restart(daemon, SIGKILL);
        assert_text_at(report_template(daemon, "spark"), "pool", "bits");
    }
    assert_has_its_part(daemon, "blast");
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(zero_hides_earlier_bytes_on_every_path),
        TEST_BOTH_MODES(zero_covers_large_slots_and_starts_live),
        TEST_BOTH_MODES(a_cancelled_reset_spares_the_next_holder),
        TEST_BOTH_MODES(only_the_templates_own_bytes_are_copied),
        TEST_BOTH_MODES(a_large_template_arrives_whole),
        TEST_BOTH_MODES(apply_needs_a_held_slot_that_fits),
        TEST_BOTH_MODES(an_open_template_follows_redefinitions),
        TEST_BOTH_MODES(a_file_template_follows_reloads),
        TEST_BOTH_MODES(the_protocol_acquires_and_applies_templates),
        TEST_BOTH_MODES(stats_count_each_template),
        TEST_BOTH_MODES(a_templates_peak_and_growths_are_its_own),
        TEST_BOTH_MODES(a_destroy_takes_no_part_from_another_pools_template),
        TEST_BOTH_MODES(an_ephemeral_pool_lends_no_part),
        TEST_BOTH_MODES(a_changed_file_takes_no_part_from_a_run_time_template),
    };
    return RUN_TESTS(tests, argc, argv);
}
