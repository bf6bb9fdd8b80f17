/* Tests the reports of leaks: slots that are held at a client's end, and slots that are held too
 * long. */
#include "tests/support/frames_fixture.h"

static json_t *leaks(const struct daemon *daemon, const json_t *arguments)
{
    return value_array(report(daemon, "leaks", arguments), "leaks");
}

static json_t *older_than(const struct daemon *daemon, int milliseconds)
{
    return leaks(daemon, value_of("{s:i}", "older_than_ms", milliseconds));
}

static void slots_held_at_disconnect_are_grouped_by_site_biggest_first(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 16, "");
    struct user user = frames_open(daemon, "sloppy");
    poold_slot slots[5];
    char *few = SITE(poold_acquire_many(user.pool, slots, 2, 0), 0), *many = NULL;
    for (int i = 0; i < 5; i++)
        many = SITE(poold_acquire(user.pool, &slots[i], 0), 0);
    frames_cycle(user);
    assert_length_at(leaks(daemon, NULL), "", 0);
    poold_disconnect(user.client);
    AWAIT(frames_stat(daemon, "in_use") == 0);

    json_t *found = leaks(daemon, NULL);
    assert_length_at(found, "", 2);
    assert_actor(found, "0", "sloppy", many);
    assert_int_at(found, "0.count", 5);
    assert_int_at(found, "0.bytes", 5 * FRAME_SIZE);
    assert_text_at(found, "0.pool", "frames");
    assert_text_at(found, "0.reason", "disconnected");
    assert_actor(found, "1", "sloppy", few);
    assert_int_at(found, "1.count", 2);

    json_t *event = value_only(value_select(report_events(daemon, "leak"), "site", many));
    assert_int_at(event, "count", 5);
    assert_text_at(event, "reason", "disconnected");
    assert_int_equal(frames_stat(daemon, "events.leak"), 7);
    daemon_stop(daemon);
}

static void leaks_rank_by_bytes_and_filter_by_pool(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "[pool large]\nslot_size = 1M\nslots = 1");
    struct user user = frames_open(daemon, "sloppy");
    poold_pool *large;
    poold_slot slots[8];
    assert_ok(poold_open(user.client, "large", &large));
    assert_ok(poold_acquire_many(user.pool, slots, 8, 0));
    assert_ok(poold_acquire(large, slots, 0));
    poold_disconnect(user.client);
    AWAIT(report_count(daemon, "leak") == 9);
    assert_text_at(leaks(daemon, NULL), "0.pool", "large");
    assert_int_at(value_only(leaks(daemon, frames_named())), "count", 8);

    assert_int_at(report(daemon, "clear_leaks", NULL), "cleared", 9);
    assert_length_at(leaks(daemon, NULL), "", 0);
    assert_int_equal(report_count(daemon, "leak"), 9);
    json_t *admin = value_only(report_events(daemon, "admin"));
    assert_text_at(admin, "action", "clear_leaks");
    assert_text_at(admin, "client", "reporter");
    daemon_stop(daemon);
}

static void a_long_hold_is_a_warning_and_its_release_is_logged(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "leak_after = 300ms");
    struct user user = frames_open(daemon, "honest");
    poold_slot slot;
    int64_t start = now_ms();
    char *acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
    AWAIT(json_array_size(report_events(daemon, "leak")) > 0);
    assert_true(now_ms() - start >= 200);

    json_t *warning = value_only(report_events(daemon, "leak"));
    assert_text_at(warning, "reason", "overdue");
    assert_actor(warning, "", "honest", acquired);
    assert_text_at(value_only(leaks(daemon, NULL)), "reason", "overdue");
    assert_bool_at(report_inspect(daemon, slot.handle), "overdue", true);
    assert_int_equal(frames_stat(daemon, "in_use"), 1);

    /* There is only one warning, however long the slot is held. */
    AWAIT(json_array_size(older_than(daemon, 800)) > 0);
    char *released = SITE(poold_release(user.client, slot.handle), 0);
    json_t *returned = value_only(report_events(daemon, "returned"));
    assert_actor(returned, "", "honest", released);
    assert_actor(returned, "acquired", "honest", acquired);
    assert_text_at(returned, "handle", handle_text(slot.handle));
    assert_in_range(value_int(returned, "held_ms"), 700, now_ms() - start + 200);
    assert_int_equal(report_count(daemon, "overdue"), 1);
    assert_int_equal(report_count(daemon, "leak"), 0);
    assert_length_at(leaks(daemon, NULL), "", 0);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void the_warning_comes_without_anyone_asking(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "leak_after = 200ms");
    struct wire *follower = wire_connect(daemon->socket);
    uint32_t id = wire_request(follower, "audit", value_of("{s:i}", "wait_ms", AWAIT_MS));
    struct child *holder = frames_holder(daemon, "holder", 2);
    assert_text_at(wire_result(follower, id), "events.0.reason", "overdue");
    frames_holder_finish(holder);
    assert_int_equal(report_count(daemon, "returned"), 2);
    daemon_stop(daemon);
}

static void a_kept_slot_is_not_reported_until_it_is_reissued(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "leak_after = 400ms");
    struct user user = frames_open(daemon, "cache");
    poold_slot kept = frames_take(user, 0), plain;
    assert_ok(poold_keep(user.client, kept.handle));
    char *site = SITE(poold_acquire(user.pool, &plain, 0), 0);
    AWAIT(report_count(daemon, "overdue") > 0);
    assert_actor(value_only(leaks(daemon, NULL)), "", "cache", site);
    assert_bool_at(report_inspect(daemon, kept.handle), "kept", true);
    assert_int_equal(total_count(older_than(daemon, 0)), 2);

    assert_ok(poold_release(user.client, kept.handle));
    assert_int_equal(report_count(daemon, "returned"), 0);
    assert_int_equal(report_count(daemon, "overdue"), 1);
    assert_error(poold_keep(user.client, kept.handle), POOLD_E_DOUBLE_RELEASE);
    assert_bool_at(report_inspect(daemon, frames_take(user, 0).handle), "kept", false);
    AWAIT(report_count(daemon, "overdue") == 2);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_busy_slot_is_not_taken_for_a_long_hold(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "leak_after = 600ms");
    struct user busy = frames_open(daemon, "busy");
    struct child *clock = frames_holder(daemon, "clock", 1);
    poold_slot slot = frames_take(busy, 0);
    AWAIT(report_count(daemon, "overdue") > 0 ||
          (poold_release(busy.client, slot.handle) || poold_acquire(busy.pool, &slot, 0)));
    assert_text_at(value_only(leaks(daemon, NULL)), "client", "clock");
    frames_holder_finish(clock);
    poold_disconnect(busy.client);
    daemon_stop(daemon);
}

static void older_than_lists_any_holder_and_a_death_keeps_its_age(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    int64_t start = now_ms();
    struct child *holder = frames_holder(daemon, "holder", 3);
    assert_length_at(older_than(daemon, 3600000), "", 0);
    AWAIT(json_array_size(older_than(daemon, 300)) > 0);
    json_t *held = value_only(older_than(daemon, 300));
    assert_actor(held, "", "holder", frames_holder_site());
    assert_text_at(held, "reason", "held");
    assert_int_at(held, "count", 3);
    assert_length_at(leaks(daemon, NULL), "", 0);

    child_kill(holder);
    AWAIT(report_count(daemon, "leak") == 3);
    json_t *leak = value_only(leaks(daemon, NULL));
    assert_in_range(value_int(leak, "oldest_ms"), 300, now_ms() - start + 200);
    daemon_stop(daemon);
}

static void a_slot_released_as_leaked_comes_back_and_is_reported_once(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "binding");
    poold_slot slot;
    const char *site = SITE(poold_acquire(user.pool, &slot, 0), 0);
    assert_ok(poold_release_leaked(user.client, slot.handle));
    assert_error(poold_release_leaked(user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
    assert_error(poold_release_leaked(user.client, 0), POOLD_E_INVALID);
    assert_actor(value_only(report_events(daemon, "leak")), "", "binding", site);
    assert_actor(value_only(value_array(report(daemon, "leaks", NULL), "leaks")), "", "binding",
                 site);
    assert_frames_drain(daemon, 2);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_slot_released_as_leaked_comes_back_and_is_reported_once),
        TEST_BOTH_MODES(slots_held_at_disconnect_are_grouped_by_site_biggest_first),
        TEST_BOTH_MODES(leaks_rank_by_bytes_and_filter_by_pool),
        TEST_BOTH_MODES(a_long_hold_is_a_warning_and_its_release_is_logged),
        TEST_BOTH_MODES(the_warning_comes_without_anyone_asking),
        TEST_BOTH_MODES(a_kept_slot_is_not_reported_until_it_is_reissued),
        TEST_BOTH_MODES(a_busy_slot_is_not_taken_for_a_long_hold),
        TEST_BOTH_MODES(older_than_lists_any_holder_and_a_death_keeps_its_age),
    };
    return RUN_TESTS(tests, argc, argv);
}
