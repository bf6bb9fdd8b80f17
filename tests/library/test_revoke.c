/* Tests revoking slots from a live holder, at the end of a lifetime or at the operator's
 * request. */
#include <string.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/pool_helpers.h"

static poold_slot take_for(struct user user, int ttl_ms)
{
    poold_slot slot;
    assert_ok(poold_acquire_with(user.pool, &slot, 1, OPTIONS(.ttl_ms = ttl_ms)));
    return slot;
}

static void assert_revoked_event(const struct daemon *daemon, const char *reason, bool reissued)
{
    AWAIT(value_length(report_events(daemon, "revoked"), "") > 0);
    json_t *event = value_only(report_events(daemon, "revoked"));
    assert_text_at(event, "reason", reason);
    assert_bool_at(event, "reissued", reissued);
    assert_text_at(event, "client", "user");
}

static void an_expired_slot_waits_for_its_holder_to_notice(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "ttl = 60ms\nreset = zero");
    struct user user = frames_open(daemon, "user"), next = frames_open(daemon, "next");
    poold_slot slot, same;
    int64_t before = now_ms();
    const char *site = SITE(poold_acquire(user.pool, &slot, 0), 0);
    memset(slot.data, 'a', slot.size);
    AWAIT(frames_count_state(daemon, "revoked") == 1);
    assert_true(now_ms() - before >= 60);
    assert_revoked_event(daemon, "expired", false);
    assert_actor(value_only(report_events(daemon, "revoked")), "", "user", site);
    assert_text_at(report_inspect(daemon, slot.handle), "status", "revoked");

    assert_true(poold_release(next.client, slot.handle) < 0);
    assert_true(poold_resolve(next.client, slot.handle, &same) < 0);
    assert_error(poold_acquire(next.pool, &same, BRIEF_MS), POOLD_E_EXHAUSTED);
    assert_filled(&slot, 'a');
    assert_error(poold_release(user.client, slot.handle), POOLD_E_REVOKED);
    same = frames_await_slot(next);
    assert_filled(&same, 0);
    poold_disconnect(next.client);
    finish_all_free(daemon, user.client);
}

static void any_call_notices_a_revocation(void **state)
{
    struct daemon *daemon = frames_start(*state, 7, "");
    struct user user = frames_open(daemon, "user");
    poold_template *blank = frames_template(user.client, "blank", "....");
    poold_slot slots[7], slot;
    assert_ok(poold_acquire_with(user.pool, slots, 7, OPTIONS(.ttl_ms = 1)));
    AWAIT(frames_count_state(daemon, "revoked") == 7);
    assert_error(poold_resolve(user.client, slots[0].handle, &slot), POOLD_E_REVOKED);
    assert_error(poold_renew(user.client, slots[1].handle, HOUR_MS), POOLD_E_REVOKED);
    assert_error(poold_keep(user.client, slots[2].handle), POOLD_E_REVOKED);
    assert_error(poold_release_after(user.client, slots[3].handle, 1), POOLD_E_REVOKED);
    assert_error(poold_template_apply(blank, slots[4].handle), POOLD_E_REVOKED);
    assert_error(poold_release_pointer(user.client, slots[5].data), POOLD_E_REVOKED);
    AWAIT(frames_count_state(daemon, "idle") == 6);
    assert_ok(poold_release_all(user.client, NULL, NULL));
    AWAIT(frames_count_state(daemon, "idle") == 7);
    assert_int_equal(report_count(daemon, "revoked"), 7);
    finish_all_free(daemon, user.client);
}

static void a_pointer_to_a_revoked_slot_has_no_handle(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = take_for(user, 1);
    AWAIT(frames_count_state(daemon, "revoked") == 1);
    assert_error(poold_handle_of(user.client, slot.data, &slot.handle), POOLD_E_REVOKED);
    finish_all_free(daemon, user.client);
}

static void a_release_after_noticing_is_no_misuse(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_handle handle = take_for(user, 1).handle;
    AWAIT(frames_count_state(daemon, "revoked") == 1);
    assert_error(poold_renew(user.client, handle, HOUR_MS), POOLD_E_REVOKED);
    assert_error(poold_release(user.client, handle), POOLD_E_REVOKED);
    assert_int_equal(report_count(daemon, "double_release"), 0);
    assert_ok(poold_close(user.pool));
    finish_all_free(daemon, user.client);
}

static void an_expired_slot_comes_back_when_its_holder_dies(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "ttl = 60ms");
    struct child *holder = frames_holder(daemon, "user", 2);
    child_pause(holder);
    AWAIT(frames_count_state(daemon, "revoked") == 2);
    child_kill(holder);
    finish_all_free(daemon, NULL);
}

static void on_expiry_reuse_does_not_wait(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "on_expiry = reuse");
    struct user user = frames_open(daemon, "user"), next = frames_open(daemon, "next");
    poold_handle old = take_for(user, 1).handle;
    AWAIT(frames_count_state(daemon, "idle") == 1);
    assert_revoked_event(daemon, "expired", true);
    assert_error(poold_release(user.client, old), POOLD_E_REVOKED);

    int64_t before = now_ms();
    old = take_for(user, BRIEF_MS).handle;
    poold_slot slot = frames_await_slot(next);
    assert_true(now_ms() - before >= BRIEF_MS);
    assert_error(poold_release(user.client, old), POOLD_E_REVOKED);
    assert_ok(poold_release(next.client, slot.handle));
    poold_disconnect(next.client);
    finish_all_free(daemon, user.client);
}

static void a_revocation_is_remembered_until_the_next(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "on_expiry = reuse");
    struct user user = frames_open(daemon, "user"), next = frames_open(daemon, "next");
    poold_handle revoked = take_for(user, 1).handle, released = 0;
    AWAIT(frames_count_state(daemon, "idle") == 1);
    for (int i = 0; i < 3; i++) {
        released = frames_cycle(next);
        assert_error(poold_release(user.client, revoked), POOLD_E_REVOKED);
    }
    frames_cycle(next);
    assert_error(poold_release(next.client, released), POOLD_E_STALE);
    assert_absent(value_only(report_events(daemon, "stale_release")), "maybe_revoked");

    take_for(next, 1);
    AWAIT(frames_count_state(daemon, "idle") == 1);
    assert_error(poold_release(user.client, revoked), POOLD_E_STALE);
    char *audit = CTL_TEXT(daemon, "audit", "--client", "user");
    assert_contains(audit, "released or revoked");
    assert_lacks(audit, "first release");
    poold_disconnect(next.client);
    finish_all_free(daemon, user.client);
}

static void a_lifetime_belongs_to_one_acquire(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    const int later_ttls[] = {0, -1, HOUR_MS};
    for (size_t i = 0; i < COUNT_OF(later_ttls); i++) {
        int error = poold_release(user.client, take_for(user, 20).handle);
        assert_true(!error || error == POOLD_E_REVOKED);
        poold_handle later = take_for(user, later_ttls[i]).handle;
        await_deadlines(daemon, 40);
        assert_ok(poold_release(user.client, later));
    }
    finish_all_free(daemon, user.client);
}

static void an_acquire_overrides_the_pools_ttl(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_slot lasting[3] = {take_for(user, 0)}, slot;
    assert_ok(poold_set(user.client, "frames", "ttl", "10ms"));
    lasting[1] = take_for(user, -1);
    lasting[2] = take_for(user, HOUR_MS);
    assert_error(poold_acquire_with(user.pool, &slot, 1, OPTIONS(.ttl_ms = -2)), POOLD_E_INVALID);
    assert_ok(poold_try_acquire(user.pool, &slot));
    AWAIT(frames_count_state(daemon, "revoked") == 1);
    assert_ok(poold_release_many(user.client, lasting, 3));
    finish_all_free(daemon, user.client);
}

static void renew_moves_the_deadline_either_way(void **state)
{
    struct daemon *daemon = frames_start(*state, 3, "");
    struct user user = frames_open(daemon, "user");
    poold_handle extended = take_for(user, 400).handle;
    assert_ok(poold_renew(user.client, extended, HOUR_MS));
    poold_handle untimed = take_for(user, 0).handle;
    assert_error(poold_renew(user.client, untimed, 0), POOLD_E_INVALID);
    assert_ok(poold_renew(user.client, untimed, 1));
    assert_ok(poold_renew(user.client, take_for(user, HOUR_MS).handle, 1));
    await_deadlines(daemon, 420);
    AWAIT(frames_count_state(daemon, "revoked") == 2);
    assert_ok(poold_release(user.client, extended));
    finish_all_free(daemon, user.client);
}

/* Renewals come ever closer to the deadline. After one that succeeds, the slot must not expire. */
static void renew_races_expiry(void **state)
{
    enum {
        SLOTS = 64,
        ROUNDS = 40
    };
    struct daemon *daemon = frames_start(*state, SLOTS, "");
    struct user user = frames_open(daemon, "user");
    int64_t lost = 0;
    for (int round = 0; round < ROUNDS; round++) {
        poold_slot slots[SLOTS];
        int errors[SLOTS];
        assert_ok(poold_acquire_with(user.pool, slots, SLOTS,
                                     OPTIONS(.ttl_ms = 2, .timeout_ms = AWAIT_MS)));
        for (int64_t until = now_ms() + round % 5; now_ms() < until;)
            continue;
        for (size_t i = 0; i < SLOTS; i++)
            errors[i] = poold_renew(user.client, slots[i].handle, HOUR_MS);
        await_deadlines(daemon, 3);
        for (size_t i = 0; i < SLOTS; i++) {
            assert_true(!errors[i] || errors[i] == POOLD_E_REVOKED);
            lost += errors[i] != 0;
            if (!errors[i])
                assert_ok(poold_release(user.client, slots[i].handle));
        }
        AWAIT(frames_count_state(daemon, "idle") == SLOTS);
    }
    AWAIT(report_count(daemon, "revoked") == lost);
    finish_all_free(daemon, user.client);
}

static void the_protocol_has_lifetimes(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "ttl = 1h");
    struct session session = frames_session(daemon, "user");
    json_t *handle = handle_named(session_take(session));
    wire_call(session.wire, "renew", handle);
    assert_length_at(wire_call(session.wire, "resolve", handle), "slots", 1);
    wire_call(session.wire, "release", handle);

    json_t *granted =
        wire_call(session.wire, "acquire", value_of("{s:s,s:i}", "pool", "frames", "ttl_ms", 1));
    assert_revoked_event(daemon, "expired", false);
    assert_refused(session.wire, "acquire", frames_named(), "exhausted");
    handle = handle_named((poold_handle)value_int(granted, "slots.0.handle"));
    assert_refused(session.wire, "renew", handle, "revoked");
    finish_all_free(daemon, NULL);
}

static json_t *reclaim(const struct daemon *daemon, const char *arguments)
{
    return report(daemon, "reclaim", value_parse(arguments));
}

static void a_dry_run_changes_nothing(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "");
    struct child *holder = frames_holder(daemon, "holder", 3);
    json_t *result = reclaim(daemon, "{\"pool\":\"frames\",\"dry_run\":true,\"force\":true}");
    assert_int_at(result, "count", 3);
    assert_bool_at(result, "dry_run", true);
    assert_actor(result, "holders.0", "holder", frames_holder_site());
    assert_int_equal(report_count(daemon, "revoked"), 0);
    frames_holder_finish(holder);
    finish_all_free(daemon, NULL);
}

static void reclaim_reissues_only_with_force(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "on_expiry = reuse");
    struct user user = frames_open(daemon, "user"), next = frames_open(daemon, "next");
    poold_slot slot = frames_take(user, 'a');
    assert_int_at(reclaim(daemon, "{\"pool\":\"frames\"}"), "count", 1);
    assert_revoked_event(daemon, "operator", false);
    assert_none_free(next);
    assert_filled(&slot, 'a');
    assert_int_at(reclaim(daemon, "{\"pool\":\"frames\"}"), "count", 0);
    assert_int_at(reclaim(daemon, "{\"pool\":\"frames\",\"force\":true}"), "count", 1);

    poold_handle later = frames_take(next, 'b').handle;
    assert_true(poold_release(user.client, slot.handle) < 0);
    poold_disconnect(user.client);
    assert_ok(poold_release(next.client, later));
    finish_all_free(daemon, next.client);
}

static void reclaim_picks_by_client_and_pool(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, pool_config("other", *state, 64, 4));
    struct child *holder = frames_holder(daemon, "bystander", 2);
    struct user user = frames_open(daemon, "user");
    poold_slot slots[3] = {frames_take(user, 'a')};
    assert_ok(poold_acquire_many(open_pool(user.client, "other"), slots + 1, 2, 0));
    assert_int_at(reclaim(daemon, "{\"pool\":\"frames\",\"client\":\"user\"}"), "count", 1);
    char *by_id = text_of("{\"client\":\"%ju\"}", (uintmax_t)poold_client_id(user.client));
    assert_int_at(reclaim(daemon, by_id), "count", 2);
    assert_error(poold_release_many(user.client, slots, 3), POOLD_E_REVOKED);
    assert_int_equal(report_stat(daemon, "other", "in_use"), 0);

    assert_error(report_try(user.client, "reclaim", NULL, NULL), POOLD_E_INVALID);
    assert_error(report_try(user.client, "reclaim", value_of("{s:s}", "client", "absent"), NULL),
                 POOLD_E_NOT_FOUND);
    frames_holder_finish(holder);
    finish_all_free(daemon, user.client);
}

static void reclaim_spares_younger_slots(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "");
    struct user user = frames_open(daemon, "user");
    poold_handle old = frames_take(user, 'a').handle;
    const char *probe = "{\"pool\":\"frames\",\"older_than_ms\":500,\"dry_run\":true}";
    assert_int_at(reclaim(daemon, "{\"pool\":\"frames\",\"older_than_ms\":3600000}"), "count", 0);
    AWAIT(value_int(reclaim(daemon, probe), "count") == 1);
    int64_t before = now_ms();
    poold_handle young = frames_take(user, 'b').handle;
    reclaim(daemon, "{\"pool\":\"frames\",\"older_than_ms\":500}");
    if (now_ms() - before < 400)
        assert_ok(poold_release(user.client, young));
    assert_error(poold_release(user.client, old), POOLD_E_REVOKED);
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(an_expired_slot_waits_for_its_holder_to_notice),
        TEST_BOTH_MODES(any_call_notices_a_revocation),
        TEST_BOTH_MODES(a_pointer_to_a_revoked_slot_has_no_handle),
        TEST_BOTH_MODES(a_release_after_noticing_is_no_misuse),
        TEST_BOTH_MODES(an_expired_slot_comes_back_when_its_holder_dies),
        TEST_BOTH_MODES(on_expiry_reuse_does_not_wait),
        TEST_BOTH_MODES(a_revocation_is_remembered_until_the_next),
        TEST_BOTH_MODES(a_lifetime_belongs_to_one_acquire),
        TEST_BOTH_MODES(an_acquire_overrides_the_pools_ttl),
        TEST_BOTH_MODES(renew_moves_the_deadline_either_way),
        TEST_BOTH_MODES(renew_races_expiry),
        TEST_BOTH_MODES(the_protocol_has_lifetimes),
        TEST_BOTH_MODES(a_dry_run_changes_nothing),
        TEST_BOTH_MODES(reclaim_reissues_only_with_force),
        TEST_BOTH_MODES(reclaim_picks_by_client_and_pool),
        TEST_BOTH_MODES(reclaim_spares_younger_slots),
    };
    return RUN_TESTS(tests, argc, argv);
}
