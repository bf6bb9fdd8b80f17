/* Tests assemblies. The parent is in "frames", and the parts are in "sparks" and in "smoke", which
 * has the other mode. */
#include <string.h>

#include "tests/support/pool_helpers.h"

#define PIECES 4

struct fixture {
    struct daemon *daemon;
    struct user user;
    poold_source sources[PIECES];
    poold_slot slots[PIECES];
};

static void fixture_connect(struct fixture *fixture)
{
    fixture->user = frames_open(fixture->daemon, "user");
    fixture->sources[0].pool = fixture->user.pool;
    fixture->sources[1].pool = fixture->sources[2].pool = open_pool(fixture->user.client, "sparks");
    fixture->sources[3].pool = open_pool(fixture->user.client, "smoke");
}

/* The pools have room for exactly one assembly. */
static struct fixture fixture_start(const char *mode, const char *more)
{
    const char *other_mode = strcmp(mode, "direct") == 0 ? "brokered" : "direct";
    struct fixture fixture = {.daemon = daemon_start("%s%s%s", frames_config(mode, 1, more),
                                                     pool_config("sparks", mode, 32, 2),
                                                     pool_config("smoke", other_mode, 64, 1))};
    fixture_connect(&fixture);
    return fixture;
}

static int assemble(struct fixture *fixture, const poold_acquire_options *options)
{
    return poold_acquire_assembly(fixture->user.client, fixture->sources, PIECES, fixture->slots,
                                  options);
}

static int64_t parts_in_use(const struct fixture *fixture)
{
    return report_stat(fixture->daemon, "sparks", "in_use") +
           report_stat(fixture->daemon, "smoke", "in_use");
}

static void parts_go_with_their_parent_and_never_alone(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_client *client = fixture.user.client;
    poold_slot parts[PIECES];
    poold_handle handle = 0;
    size_t count = 0;
    assert_ok(assemble(&fixture, NULL));
    assert_ok(poold_parts(client, fixture.slots[0].handle, NULL, 0, &count));
    assert_int_equal(count, PIECES - 1);
    assert_ok(poold_parts(client, fixture.slots[0].handle, parts, PIECES, &count));
    assert_memory_equal(parts, fixture.slots + 1, count * sizeof *parts);
    for (size_t i = 0; i < count; i++) {
        assert_error(poold_release(client, parts[i].handle), POOLD_E_INVALID);
        assert_error(poold_release_after(client, parts[i].handle, 1), POOLD_E_INVALID);
        assert_error(poold_release_pointer(client, parts[i].data), POOLD_E_INVALID);
        assert_error(poold_renew(client, parts[i].handle, 1), POOLD_E_INVALID);
        assert_ok(poold_handle_of(client, parts[i].data, &handle));
        assert_int_equal(handle, parts[i].handle);
    }
    assert_error(poold_close(fixture.sources[3].pool), POOLD_E_BUSY);
    assert_ok(poold_release_all(client, fixture.sources[1].pool, NULL));
    assert_int_equal(parts_in_use(&fixture), 3);
    assert_ledgers_sound(fixture.daemon);

    assert_ok(poold_release(client, fixture.slots[0].handle));
    assert_int_equal(parts_in_use(&fixture), 0);
    assert_true(poold_resolve(client, parts[0].handle, parts) < 0);
    assert_ok(poold_parts(client, frames_take(fixture.user, 'a').handle, NULL, 0, &count));
    assert_int_equal(count, 0);
    finish_all_free(fixture.daemon, client);
}

static void the_refusal_of_a_part_says_why(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    assert_ok(assemble(&fixture, NULL));
    assert_error(poold_release(fixture.user.client, fixture.slots[1].handle), POOLD_E_INVALID);
    assert_contains(poold_last_error(), "part");
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void an_assembly_is_all_or_none_and_waits(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_client *client = fixture.user.client;
    poold_slot smoke;
    assert_ok(poold_acquire(fixture.sources[3].pool, &smoke, 0));
    assert_error(assemble(&fixture, NULL), POOLD_E_EXHAUSTED);
    assert_contains(poold_last_error(), "smoke");
    assert_error(assemble(&fixture, OPTIONS(.timeout_ms = 20)), POOLD_E_EXHAUSTED);
    assert_int_equal(parts_in_use(&fixture) + frames_stat(fixture.daemon, "in_use"), 1);
    assert_ok(poold_release_after(client, smoke.handle, BRIEF_MS));
    assert_ok(assemble(&fixture, OPTIONS(.timeout_ms = AWAIT_MS)));
    assert_ok(poold_release_all(client, NULL, NULL));

    fixture.sources[3] = fixture.sources[1];
    assert_error(assemble(&fixture, OPTIONS(.timeout_ms = -1)), POOLD_E_EXHAUSTED);
    finish_all_free(fixture.daemon, client);
}

static void an_assembly_makes_its_pool_grow_up_to_64_parts(void **state)
{
    struct daemon *daemon = frames_start(*state, 0, "max_slots = 100\ngrow_by = 1");
    struct user user = frames_open(daemon, "user");
    poold_source sources[POOLD_MAX_PARTS + 2];
    poold_slot slots[POOLD_MAX_PARTS + 2];
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        sources[i] = (poold_source){.pool = user.pool};
    assert_error(poold_acquire_assembly(user.client, sources, 66, slots, NULL), POOLD_E_LIMIT);
    assert_error(poold_acquire_assembly(user.client, sources, 0, slots, NULL), POOLD_E_INVALID);
    for (size_t count = 1; count <= 65; count += 64) {
        assert_ok(poold_acquire_assembly(user.client, sources, count, slots, NULL));
        assert_int_equal(frames_stat(daemon, "in_use"), count);
        assert_ok(poold_release(user.client, slots[0].handle));
    }
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    finish_all_free(daemon, user.client);
}

static void one_template_builds_the_whole(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_client *client = daemon_connect(fixture.daemon, "builder");
    poold_template *blast = NULL;
    poold_slot parent, parts[2];
    size_t count = 0;
    assert_ok(poold_template_define(client, "spark",
                                    TEMPLATE(.pool_name = "sparks", .bytes = "sp", .length = 3)));
    assert_ok(poold_template_define(client, "blast",
                                    TEMPLATE(.pool_name = "frames", .bytes = "bl", .length = 3,
                                             .parts = WORDS("spark", "spark"))));
    assert_true(poold_template_define(
                    client, "nest", TEMPLATE(.pool_name = "frames", .parts = WORDS("blast"))) < 0);
    assert_true(poold_template_remove(client, "spark") < 0);
    assert_ok(poold_template_open(client, "blast", &blast));
    assert_ok(poold_acquire_template(blast, &parent, NULL));
    assert_ok(poold_parts(client, parent.handle, parts, 2, &count));
    assert_string_equal(parent.data, "bl");
    assert_string_equal(parts[1].data, "sp");
    assert_int_at(report_template(fixture.daemon, "spark"), "in_use", 2);

    assert_ok(poold_template_apply(blast, parent.handle));
    assert_ok(poold_release(client, parent.handle));
    assert_int_equal(parts_in_use(&fixture), 0);
    assert_int_at(report_template(fixture.daemon, "spark"), "in_use", 0);
    assert_int_at(report_template(fixture.daemon, "blast"), "in_use", 0);
    poold_disconnect(client);
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void parts_share_a_delay(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_slot part;
    assert_ok(assemble(&fixture, NULL));
    int64_t before = now_ms();
    assert_ok(poold_release_after(fixture.user.client, fixture.slots[0].handle, 100));
    assert_ok(poold_acquire(fixture.sources[3].pool, &part, AWAIT_MS));
    assert_true(now_ms() - before >= 100);
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void parts_stay_until_an_expiry_is_noticed(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_slot slot;
    assert_ok(assemble(&fixture, OPTIONS(.ttl_ms = 1)));
    AWAIT(frames_count_state(fixture.daemon, "revoked") == 1);
    assert_int_equal(parts_in_use(&fixture), 3);
    assert_ledgers_sound(fixture.daemon);
    assert_error(poold_resolve(fixture.user.client, fixture.slots[0].handle, &slot),
                 POOLD_E_REVOKED);
    AWAIT(parts_in_use(&fixture) == 0);
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void parts_are_revoked_with_their_parent(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_slot slot;
    assert_ok(assemble(&fixture, NULL));
    report(fixture.daemon, "reclaim", frames_named());
    assert_error(poold_resolve(fixture.user.client, fixture.slots[1].handle, &slot),
                 POOLD_E_REVOKED);
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void parts_follow_reuse_and_force(void **state)
{
    struct fixture fixture = fixture_start(*state, "on_expiry = reuse");
    assert_ok(poold_set(fixture.user.client, "sparks", "ttl", "1ms"));
    assert_ok(assemble(&fixture, OPTIONS(.ttl_ms = 1)));
    assert_ok(assemble(&fixture, OPTIONS(.timeout_ms = AWAIT_MS)));
    await_deadlines(fixture.daemon, 10);
    report(fixture.daemon, "reclaim", value_of("{s:s,s:b}", "pool", "sparks", "force", true));
    assert_ledgers_sound(fixture.daemon);
    assert_int_equal(parts_in_use(&fixture), 3);
    report(fixture.daemon, "reclaim", value_of("{s:s,s:b}", "client", "user", "force", true));
    assert_int_equal(parts_in_use(&fixture), 0);
    assert_ok(poold_close(fixture.sources[3].pool));
    assert_ok(poold_close(fixture.user.pool));
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void hold_assembly(struct child *parent, void *fixture)
{
    fixture_connect(fixture);
    assert_ok(assemble(fixture, OPTIONS(.timeout_ms = -1)));
    child_post(parent, 0);
    child_linger();
}

static void parts_come_back_at_a_death(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    struct child *holder = child_start(hold_assembly, &fixture);
    child_take(holder);
    struct child *waiter = child_start(hold_assembly, &fixture);
    AWAIT(frames_stat(fixture.daemon, "waiters") == 1);
    child_kill(waiter);
    AWAIT(frames_stat(fixture.daemon, "waiters") == 0);
    child_kill(holder);
    assert_ok(assemble(&fixture, OPTIONS(.timeout_ms = AWAIT_MS)));
    AWAIT(value_length(report(fixture.daemon, "clients", NULL), "clients") == 1);
    assert_int_equal(report_count(fixture.daemon, "leak"), PIECES);
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void the_protocol_assembles_and_cancels(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    struct wire *wire = frames_session(fixture.daemon, "plain").wire;
    json_t *request = value_of("{s:[{s:s},{s:s}],s:i}", "slots", "pool", "frames", "pool", "smoke",
                               "timeout_ms", -1);
    assert_refused(wire, "assemble", request, "invalid");
    wire_call(wire, "open", value_of("{s:s}", "pool", "smoke"));
    json_t *granted = wire_call(wire, "assemble", request);
    json_t *cancel = value_of("{s:s,s:i}", "pool", "frames", "id", (int)wire->last_id);
    assert_int_at(granted, "slots.1.size", 64);
    assert_refused(wire, "release",
                   handle_named((poold_handle)value_int(granted, "slots.1.handle")), "invalid");
    wire_call(wire, "cancel", cancel);
    assert_int_equal(parts_in_use(&fixture), 0);

    assert_ok(assemble(&fixture, NULL));
    uint32_t id = wire_request(wire, "assemble", request);
    wire_request(wire, "cancel", value_of("{s:s,s:i}", "pool", "frames", "id", (int)id));
    assert_text_at(wire_error(wire, id), "code", "interrupted");
    finish_all_free(fixture.daemon, fixture.user.client);
}

static void parts_keep_their_own_pools_rules(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_client *client = fixture.user.client;
    assert_ok(poold_set(client, "smoke", "quarantine", "100ms"));
    assert_ok(poold_set(client, "sparks", "per_client_max", "2"));
    assert_ok(poold_set(client, "sparks", "reset", "zero"));
    assert_ok(assemble(&fixture, NULL));
    require(fixture.slots[1].data);
    memset(fixture.slots[1].data, 'a', fixture.slots[1].size);
    int64_t before = now_ms();
    assert_ok(poold_release(client, fixture.slots[0].handle));
    assert_ok(assemble(&fixture, OPTIONS(.timeout_ms = AWAIT_MS)));
    assert_true(now_ms() - before >= 100);
    assert_filled(&fixture.slots[1], 0);
    assert_filled(&fixture.slots[2], 0);
    assert_error(poold_destroy(client, "smoke", 0), POOLD_E_BUSY);
    finish_all_free(fixture.daemon, client);
}

static void a_template_follows_the_redefinition_of_its_part(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    poold_client *client = daemon_connect(fixture.daemon, "builder"), *admin = fixture.user.client;
    poold_template *blast = NULL;
    poold_slot parent, part;
    size_t count = 0;
    assert_ok(poold_template_define(admin, "bit", TEMPLATE(.pool_name = "sparks")));
    assert_ok(poold_template_define(admin, "leaf", TEMPLATE(.pool_name = "sparks")));
    assert_ok(poold_template_define(admin, "blast",
                                    TEMPLATE(.pool_name = "frames", .parts = WORDS("bit"))));
    assert_ok(poold_template_open(client, "blast", &blast));
    assert_ok(poold_template_define(
        admin, "bit", TEMPLATE(.pool_name = "smoke", .bytes = "sm", .length = 3, .replace = 1)));
    assert_ok(poold_acquire_template(blast, &parent, NULL));
    assert_ok(poold_parts(client, parent.handle, &part, 1, &count));
    assert_int_equal(part.size, 64);
    assert_string_equal(part.data, "sm");
    assert_error(
        poold_template_define(admin, "bit",
                              TEMPLATE(.pool_name = "smoke", .parts = WORDS("leaf"), .replace = 1)),
        POOLD_E_INVALID);
    poold_disconnect(client);
    finish_all_free(fixture.daemon, admin);
}

static void assemble_often(struct child *parent, void *context)
{
    struct fixture *fixture = context;
    fixture_connect(fixture);
    if (child_take(parent)) {
        fixture->sources[0] = fixture->sources[3];
        fixture->sources[3].pool = fixture->user.pool;
    }
    for (int round = 0; round < 300; round++) {
        assert_ok(assemble(fixture, OPTIONS(.timeout_ms = AWAIT_MS)));
        assert_ok(poold_release(fixture->user.client, fixture->slots[0].handle));
    }
    poold_disconnect(fixture->user.client);
}

static void opposite_orders_do_not_deadlock(void **state)
{
    struct fixture fixture = fixture_start(*state, "");
    struct child *rivals[4];
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        rivals[i] = child_start(assemble_often, &fixture);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        child_post(rivals[i], i % 2);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        child_join(rivals[i]);
    finish_all_free(fixture.daemon, fixture.user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(parts_go_with_their_parent_and_never_alone),
        TEST_BOTH_MODES(the_refusal_of_a_part_says_why),
        TEST_BOTH_MODES(an_assembly_is_all_or_none_and_waits),
        TEST_BOTH_MODES(an_assembly_makes_its_pool_grow_up_to_64_parts),
        TEST_BOTH_MODES(one_template_builds_the_whole),
        TEST_BOTH_MODES(parts_share_a_delay),
        TEST_BOTH_MODES(parts_stay_until_an_expiry_is_noticed),
        TEST_BOTH_MODES(parts_are_revoked_with_their_parent),
        TEST_BOTH_MODES(parts_follow_reuse_and_force),
        TEST_BOTH_MODES(parts_come_back_at_a_death),
        TEST_BOTH_MODES(the_protocol_assembles_and_cancels),
        TEST_BOTH_MODES(parts_keep_their_own_pools_rules),
        TEST_BOTH_MODES(a_template_follows_the_redefinition_of_its_part),
        TEST_BOTH_MODES(opposite_orders_do_not_deadlock),
    };
    return RUN_TESTS(tests, argc, argv);
}
