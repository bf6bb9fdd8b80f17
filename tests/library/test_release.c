/* Tests the order of reuse, quarantine, delayed releases, releasing all slots, and releasing by
 * pointer. */
#include <string.h>
#include <sys/mman.h>

#include "tests/support/pool_helpers.h"

static const size_t shuffled[] = {2, 0, 3, 1};

static void take_and_release_shuffled(struct user user, poold_slot slots[4])
{
    for (size_t i = 0; i < 4; i++)
        slots[i] = frames_take(user, 'a');
    for (size_t i = 0; i < 4; i++)
        assert_ok(poold_release(user.client, slots[shuffled[i]].handle));
}

static void lifo_is_the_default_order(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[4];
    take_and_release_shuffled(user, slots);
    for (size_t i = 4; i-- > 0;)
        assert_ptr_equal(frames_take(user, 'b').data, slots[shuffled[i]].data);
    finish_all_free(daemon, user.client);
}

static void fifo_is_oldest_first_or_round_robin(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "order = fifo");
    struct user user = frames_open(daemon, "user");
    bool is_direct = strcmp(*state, "direct") == 0;
    poold_slot slots[4];
    take_and_release_shuffled(user, slots);
    for (size_t i = 0; i < 12; i++) {
        poold_slot slot = frames_take(user, 'b');
        assert_ptr_equal(slot.data, slots[is_direct ? i % 4 : shuffled[i % 4]].data);
        assert_ok(poold_release(user.client, slot.handle));
    }
    finish_all_free(daemon, user.client);
}

static void the_order_changes_live(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[4];
    size_t first = 0, second = 0;
    take_and_release_shuffled(user, slots);
    for (int fifo = 1; fifo >= 0; fifo--) {
        assert_ok(poold_set(user.client, "frames", "order", fifo ? "fifo" : "lifo"));
        assert_ok(poold_index_of(user.client, frames_cycle(user), &first));
        assert_ok(poold_index_of(user.client, frames_cycle(user), &second));
        assert_int_equal(first != second, fifo);
    }
    assert_frames_drain(daemon, 4);
    finish_all_free(daemon, user.client);
}

/* Reads the slot as a device would, through a mapping that the library does not know of. */
static void assert_first_slot_filled(struct session session, int fill)
{
    poold_slot slot = {.data = session_map(session), .size = FRAME_SIZE};
    assert_filled(&slot, fill);
    munmap(slot.data, (size_t)value_int(session.opened, "map_size"));
}

static void quarantine_never_ends_early(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "quarantine = 20ms");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    for (int round = 0; round < 8; round++) {
        int64_t before = now_ms();
        assert_ok(poold_release(user.client, slot.handle));
        slot = frames_await_slot(user);
        assert_true(now_ms() - before >= 20);
    }
    finish_all_free(daemon, user.client);
}

static void quarantine_takes_slots_from_every_path(void **state)
{
    struct daemon *daemon = frames_start(*state, 7, "quarantine = 1h\non_expiry = reuse");
    struct user user = frames_open(daemon, "user");
    struct session session = frames_session(daemon, "plain");
    poold_slot released = frames_take(user, 'a'), expiring;
    assert_ok(poold_release(user.client, released.handle));
    wire_call(session.wire, "release", handle_named(session_take(session)));
    assert_ok(poold_release_after(user.client, frames_take(user, 'b').handle, 1));
    assert_ok(poold_acquire_with(user.pool, &expiring, 1, OPTIONS(.ttl_ms = 1)));
    child_kill(frames_holder(daemon, "victim", 2));
    AWAIT(frames_count_state(daemon, "quarantined") == 6);
    frames_take(user, 'c');
    report(daemon, "reclaim", value_of("{s:s,s:b}", "client", "user", "force", true));

    assert_int_equal(frames_count_state(daemon, "quarantined"), 7);
    assert_none_free(user);
    assert_error(poold_release(user.client, released.handle), POOLD_E_DOUBLE_RELEASE);
    assert_ok(poold_clear(user.pool));
    assert_int_equal(frames_stat(daemon, "slots"), 7);
    assert_first_slot_filled(session, 'a');
    assert_ledgers_sound(daemon);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_dead_holders_slot_serves_its_quarantine(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "quarantine = 150ms");
    struct user user = frames_open(daemon, "user");
    struct child *holder = frames_holder(daemon, "victim", 1);
    int64_t before = now_ms();
    child_kill(holder);
    frames_await_slot(user);
    assert_true(now_ms() - before >= 150);
    finish_all_free(daemon, user.client);
}

static void a_delayed_release_outlives_its_client(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user shooter = frames_open(daemon, "shooter"), next = frames_open(daemon, "next");
    int64_t before = now_ms();
    assert_ok(poold_release_after(shooter.client, frames_take(shooter, 'a').handle, 150));
    poold_disconnect(shooter.client);
    frames_await_slot(next);
    assert_true(now_ms() - before >= 150);
    assert_int_equal(report_count(daemon, "leak"), 0);
    finish_all_free(daemon, next.client);
}

static void a_delay_keeps_the_bytes_and_ends_the_handle(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "reset = zero\naudit = strict");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    assert_error(poold_release_after(user.client, slot.handle, -1), POOLD_E_INVALID);
    assert_ok(poold_release_after(user.client, slot.handle, HOUR_MS));
    assert_error(poold_release(user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
    assert_error(poold_release_after(user.client, slot.handle, 1), POOLD_E_DOUBLE_RELEASE);
    assert_true(poold_renew(user.client, slot.handle, 1) < 0);
    poold_disconnect(user.client);
    await_deadlines(daemon, BRIEF_MS);

    struct session session = frames_session(daemon, "plain");
    assert_first_slot_filled(session, 'a');
    assert_int_equal(frames_count_state(daemon, "delayed"), 1);
    assert_refused(session.wire, "acquire", frames_named(), "exhausted");
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void a_delay_cannot_hit_a_later_user(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_handle first = frames_take(user, 'a').handle;
    assert_ok(poold_release_after(user.client, first, 1));
    poold_slot later = frames_await_slot(user);
    assert_error(poold_release_after(user.client, first, 1), POOLD_E_STALE);
    await_deadlines(daemon, BRIEF_MS);
    assert_ok(poold_release_after(user.client, later.handle, 0));
    finish_all_free(daemon, user.client);
}

static void delays_end_each_at_its_own_time(void **state)
{
    enum {
        SLOTS = 3000
    };
    static poold_slot slots[SLOTS];
    struct daemon *daemon = frames_start(*state, SLOTS, "");
    struct user user = frames_open(daemon, "user");
    assert_ok(poold_acquire_many(user.pool, slots, SLOTS, 0));
    for (int i = 0; i < SLOTS; i++)
        assert_ok(poold_release_after(user.client, slots[i].handle, i % 3 ? i % 50 : HOUR_MS));
    AWAIT(frames_count_state(daemon, "idle") == SLOTS - SLOTS / 3);
    assert_int_equal(frames_count_state(daemon, "delayed"), SLOTS / 3);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void the_protocol_delays_a_release(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "quarantine = 40ms");
    struct session session = frames_session(daemon, "plain");
    json_t *release = handle_named(session_take(session));
    json_object_set_new(release, "delay_ms", json_integer(-5));
    assert_refused(session.wire, "release", release, "invalid");
    json_object_set_new(release, "delay_ms", json_integer(BRIEF_MS));
    int64_t before = now_ms();
    assert_int_at(wire_call(session.wire, "release", release), "released", 1);
    wire_call(session.wire, "acquire", value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", -1));
    assert_true(now_ms() - before >= BRIEF_MS + 40);
    wire_close(session.wire);
    finish_all_free(daemon, NULL);
}

static void release_all_takes_only_the_callers(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, pool_config("other", *state, 64, 8));
    struct child *holder = frames_holder(daemon, "bystander", 2);
    struct user user = frames_open(daemon, "user");
    poold_pool *other = open_pool(user.client, "other");
    poold_slot slots[3];
    size_t count = 0;
    assert_ok(poold_acquire_many(other, slots, 2, 0));
    assert_ok(poold_acquire_many(user.pool, slots, 3, 0));
    assert_ok(poold_keep(user.client, slots[1].handle));
    assert_ok(poold_release_all(user.client, user.pool, &count));
    assert_int_equal(count, 3);
    assert_int_equal(report_stat(daemon, "other", "in_use"), 2);
    assert_error(poold_release(user.client, slots[0].handle), POOLD_E_DOUBLE_RELEASE);

    frames_take(user, 'a');
    assert_ok(poold_release_all(user.client, NULL, &count));
    assert_int_equal(count, 3);
    assert_ok(poold_release_all(user.client, NULL, &count));
    assert_int_equal(count, 0);
    assert_ok(poold_close(other));
    frames_holder_finish(holder);
    finish_all_free(daemon, user.client);
}

static void the_protocol_releases_all(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "");
    struct session one = frames_session(daemon, "one"), two = frames_session(daemon, "two");
    session_take(one);
    session_take(two);
    session_take(one);
    assert_int_at(wire_call(one.wire, "release_all", frames_named()), "released", 2);
    assert_int_at(wire_call(two.wire, "release_all", NULL), "released", 1);
    assert_refused(one.wire, "release_all", value_of("{s:s}", "pool", "absent"), "not_found");
    finish_all_free(daemon, NULL);
}

static void a_pointer_leads_to_its_handle(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "");
    struct user user = frames_open(daemon, "user");
    frames_take(user, 'a');
    poold_slot slot = frames_take(user, 'b');
    char *bytes = slot.data;
    poold_handle handle = 0;
    assert_ok(poold_handle_of(user.client, bytes + FRAME_SIZE - 1, &handle));
    assert_int_equal(handle, slot.handle);
    assert_error(poold_handle_of(user.client, bytes + FRAME_SIZE, &handle), POOLD_E_INVALID);
    assert_error(poold_release_pointer(user.client, bytes + 1), POOLD_E_INVALID);
    assert_ok(poold_release_pointer(user.client, bytes));
    assert_true(poold_handle_of(user.client, bytes, &handle) < 0);
    assert_error(poold_release_pointer(user.client, bytes), POOLD_E_DOUBLE_RELEASE);

    struct child *holder = frames_holder(daemon, "next", 1);
    assert_error(poold_release_pointer(user.client, bytes), POOLD_E_NOT_OWNER);
    assert_error(poold_handle_of(user.client, bytes, &handle), POOLD_E_NOT_OWNER);
    frames_holder_finish(holder);
    finish_all_free(daemon, user.client);
}

static void a_pointer_from_no_pool_is_no_misuse(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    assert_error(poold_release_pointer(user.client, &slot), POOLD_E_NOT_POOLED);
    assert_error(poold_release_pointer(user.client, NULL), POOLD_E_NOT_POOLED);
    assert_ok(poold_release_pointer(user.client, slot.data));
    assert_ok(poold_close(user.pool));
    assert_error(poold_release_pointer(user.client, slot.data), POOLD_E_NOT_POOLED);
    assert_length_at(report_events(daemon, NULL), "", 0);
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(lifo_is_the_default_order),
        TEST_BOTH_MODES(fifo_is_oldest_first_or_round_robin),
        TEST_BOTH_MODES(the_order_changes_live),
        TEST_BOTH_MODES(quarantine_never_ends_early),
        TEST_BOTH_MODES(quarantine_takes_slots_from_every_path),
        TEST_BOTH_MODES(a_dead_holders_slot_serves_its_quarantine),
        TEST_BOTH_MODES(a_delayed_release_outlives_its_client),
        TEST_BOTH_MODES(a_delay_keeps_the_bytes_and_ends_the_handle),
        TEST_BOTH_MODES(a_delay_cannot_hit_a_later_user),
        TEST_BOTH_MODES(delays_end_each_at_its_own_time),
        TEST_BOTH_MODES(the_protocol_delays_a_release),
        TEST_BOTH_MODES(release_all_takes_only_the_callers),
        TEST_BOTH_MODES(the_protocol_releases_all),
        TEST_BOTH_MODES(a_pointer_leads_to_its_handle),
        TEST_BOTH_MODES(a_pointer_from_no_pool_is_no_misuse),
    };
    return RUN_TESTS(tests, argc, argv);
}
