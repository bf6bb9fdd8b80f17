/* Tests prewarming, and growth on demand and ahead of need. */
#include "tests/support/sizing_fixture.h"

static int count_create(const poold_slot *slot, void *calls)
{
    (void)slot;
    ++*(int *)calls;
    return 0;
}

static void prewarm_commits_without_hooks_or_acquires(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 3\nmax_slots = 20\ngrow_by = 8");
    assert_size(daemon, "frames", 3);
    struct user user = frames_open(daemon, "user");
    int calls = 0;
    poold_hooks hooks = {.size = sizeof hooks, .context = &calls, .create = count_create};
    assert_ok(poold_set_hooks(user.pool, &hooks));
    assert_ok(poold_prewarm(user.pool, 10));
    assert_ok(poold_prewarm(user.pool, 5));
    assert_size(daemon, "frames", 10);
    assert_int_equal(calls, 0);
    assert_int_equal(frames_stat(daemon, "acquires"), 0);
    assert_int_equal(frames_stat(daemon, "peak"), 0);

    sizing_burst(user, 10);
    assert_int_equal(calls, 10);
    assert_int_equal(frames_stat(daemon, "growths"), 0);
    sizing_finish(daemon, user);
}

static void prewarm_past_the_limit_names_it_and_adds_nothing(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 3\nmax_slots = 20");
    struct user user = frames_open(daemon, "user");
    assert_error(poold_prewarm(user.pool, 21), POOLD_E_EXHAUSTED);
    assert_contains(poold_last_error(), "max_slots is 20");
    assert_error(poold_prewarm(user.pool, POOLD_UNLIMITED), POOLD_E_INVALID);
    assert_size(daemon, "frames", 3);
    sizing_finish(daemon, user);
}

static void a_protocol_client_prewarms_and_grows(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 6\ngrow_by = 2");
    struct session session = frames_session(daemon, "plain");
    assert_int_at(session.opened, "committed", 0);
    json_t *size =
        wire_call(session.wire, "prewarm", value_of("{s:s,s:i}", "pool", "frames", "slots", 3));
    assert_int_at(size, "slots", 3);
    assert_int_at(size, "changed", 3);
    assert_int_at(size, "committed", 3);
    assert_int_at(size, "committed_bytes", 3 * BIG);
    for (int i = 0; i < 6; i++)
        session_take(session);
    assert_text_at(wire_refused(session.wire, "acquire", frames_named()), "code", "exhausted");
    assert_size(daemon, "frames", 6);
    daemon_stop(daemon);
}

static void growth_goes_by_grow_by_and_stops_at_max_slots(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2\nmax_slots = 12\ngrow_by = 4");
    struct user user = frames_open(daemon, "user");
    static const int sizes[] = {2, 2, 6, 6, 6, 6, 10, 10, 10, 10, 12, 12};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sizing_take(user, 1);
        assert_size(daemon, "frames", sizes[i]);
    }
    poold_slot none;
    assert_error(poold_acquire(user.pool, &none, 0), POOLD_E_EXHAUSTED);
    assert_int_equal(frames_stat(daemon, "growths"), 3);
    assert_int_equal(frames_stat(daemon, "failures"), 1);
    assert_text_at(report(daemon, "why", frames_named()), "limit", "max_slots");
    sizing_finish(daemon, user);
}

static void a_batch_grows_the_pool_only_if_it_can_be_had(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2\nmax_slots = 20\ngrow_by = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[20];
    sizing_take(user, 1);
    assert_error(poold_acquire_many(user.pool, slots, 20, 0), POOLD_E_EXHAUSTED);
    assert_size(daemon, "frames", 2);
    assert_ok(poold_acquire_many(user.pool, slots, 11, 0));
    assert_size(daemon, "frames", 14);
    sizing_finish(daemon, user);
}

static void unlimited_grows_to_the_reserve_and_no_address_moves(void **mode)
{
    struct daemon *daemon =
        sizing_start(*mode, "max_slots = unlimited\nreserve = 100\ngrow_by = 7");
    struct user user = frames_open(daemon, "user");
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(user.pool, &info));
    poold_slot *slots = sizing_take(user, 100), again;
    assert_error(poold_acquire(user.pool, &again, 0), POOLD_E_EXHAUSTED);
    assert_contains(value_text(report(daemon, "why", frames_named()), "cause"), "reserve");
    for (size_t i = 0; i < 100; i++) {
        size_t index;
        assert_ok(poold_index_of(user.client, slots[i].handle, &index));
        assert_ok(poold_resolve(user.client, slots[i].handle, &again));
        assert_ptr_equal(again.data, slots[i].data);
        assert_ptr_equal(again.data, (char *)info.base + index * info.stride);
    }
    sizing_release(user, slots, 100);
    sizing_finish(daemon, user);
}

static void min_idle_grows_ahead_of_need(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 12\nmin_idle = 4\ngrow_by = 1");
    AWAIT(frames_stat(daemon, "idle") == 4);
    struct user user = frames_open(daemon, "user");
    for (int held = 1; held <= 12; held++) {
        poold_slot slot;
        assert_ok(poold_try_acquire(user.pool, &slot));
        AWAIT(frames_stat(daemon, "slots") == (held < 8 ? held + 4 : 12));
    }
    assert_int_equal(frames_stat(daemon, "failures"), 0);
    sizing_finish(daemon, user);
}

static void min_idle_still_works_after_a_shrink(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 32\nmin_idle = 2\ngrow_by = 1");
    struct user user = frames_open(daemon, "user");
    sizing_release(user, sizing_take(user, 16), 15);
    assert_ok(poold_clear(user.pool));
    for (int i = 0; i < 6; i++) {
        poold_slot slot;
        AWAIT(frames_stat(daemon, "idle") >= 2);
        assert_ok(poold_try_acquire(user.pool, &slot));
    }
    sizing_finish(daemon, user);
}

static void try_acquire_grows_in_the_background(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 6\ngrow_by = 2");
    struct user user = frames_open(daemon, "user");
    poold_slot slot;
    for (int size = 2; size <= 6; size += 2) {
        assert_error(poold_try_acquire(user.pool, &slot), POOLD_E_EXHAUSTED);
        AWAIT(frames_stat(daemon, "slots") == size);
        assert_ok(poold_try_acquire(user.pool, &slot));
        assert_ok(poold_try_acquire(user.pool, &slot));
    }
    sizing_finish(daemon, user);
}

/* Returns whether a client was served before the growth ended, both in this pool and by the growth
 * of another. */
static bool served_during_growth(struct daemon *daemon, struct user user, struct user other)
{
    const int slots = 4096;
    int fd = sizing_descriptor(daemon, "frames");
    struct wire *admin = wire_connect(daemon->socket);
    uint32_t id =
        wire_request(admin, "prewarm", value_of("{s:s,s:i}", "pool", "frames", "slots", slots));
    AWAIT(sizing_allocated_bytes(fd) > 2 * BIG);
    sizing_burst(user, 2);
    sizing_take(other, 1);
    bool served = sizing_allocated_bytes(fd) < slots * BIG;
    assert_int_at(wire_result(admin, id), "slots", slots);
    assert_ok(poold_shrink(user.pool, POOLD_CONFIGURED));
    return served;
}

static void others_are_served_during_a_large_growth(void **mode)
{
    struct daemon *daemon =
        sizing_start(*mode, text_of("slots = 2\nmax_slots = unlimited\n%s",
                                    sizing_config("other", *mode, "max_slots = 999\ngrow_by = 1")));
    struct user user = frames_open(daemon, "user"), other = sizing_open(daemon, "other", "other");
    AWAIT(served_during_growth(daemon, user, other));
    poold_disconnect(other.client);
    sizing_finish(daemon, user);
}

static void raising_the_limit_wakes_waiters_and_keeps_pointers(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 4);
    struct child *first = sizing_waiter(daemon, "frames", 0);
    struct child *second = sizing_waiter(daemon, "frames", 0);
    struct session session = frames_session(daemon, "plain");
    uint32_t id = wire_request(session.wire, "acquire",
                               value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", -1));
    AWAIT(frames_stat(daemon, "waiters") == 3);

    assert_ok(poold_set(user.client, "frames", "max_slots", "64"));
    child_join(first);
    child_join(second);
    assert_length_at(wire_result(session.wire, id), "slots", 1);
    sizing_burst(user, 59);
    sizing_release(user, slots, 4);
    sizing_finish(daemon, user);
}

static void a_greedy_client_meets_its_quota_and_others_still_acquire(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 9\ngrow_by = 1\nper_client_max = 3");
    struct user greedy = frames_open(daemon, "greedy"), modest = frames_open(daemon, "modest");
    poold_slot *slots = sizing_take(greedy, 3), more[2];
    assert_error(poold_acquire(greedy.pool, more, -1), POOLD_E_QUOTA);
    assert_contains(poold_last_error(), "per_client_max");
    assert_size(daemon, "frames", 3);
    sizing_release(greedy, slots, 1);
    assert_error(poold_acquire_many(greedy.pool, more, 2, 0), POOLD_E_QUOTA);
    sizing_take(greedy, 1);

    struct session session = frames_session(daemon, "plain");
    for (int i = 0; i < 3; i++)
        session_take(session);
    assert_text_at(wire_refused(session.wire, "acquire", frames_named()), "code", "quota");
    sizing_burst(modest, 3);
    poold_disconnect(greedy.client);
    sizing_finish(daemon, modest);
}

static void a_quota_set_live_counts_what_is_held_already(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 16");
    struct user user = frames_open(daemon, "greedy");
    poold_slot *slots = sizing_take(user, 6), none;
    assert_ok(poold_set(user.client, "frames", "per_client_max", "4"));
    assert_error(poold_try_acquire(user.pool, &none), POOLD_E_QUOTA);
    sizing_release(user, slots, 3);
    sizing_take(user, 1);
    assert_error(poold_try_acquire(user.pool, &none), POOLD_E_QUOTA);

    assert_ok(poold_set(user.client, "frames", "per_client_max", "unlimited"));
    sizing_take(user, 4);
    assert_ok(poold_set(user.client, "frames", "per_client_max", "8"));
    assert_error(poold_try_acquire(user.pool, &none), POOLD_E_QUOTA);
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(prewarm_commits_without_hooks_or_acquires),
        TEST_BOTH_MODES(prewarm_past_the_limit_names_it_and_adds_nothing),
        TEST_BOTH_MODES(a_protocol_client_prewarms_and_grows),
        TEST_BOTH_MODES(growth_goes_by_grow_by_and_stops_at_max_slots),
        TEST_BOTH_MODES(a_batch_grows_the_pool_only_if_it_can_be_had),
        TEST_BOTH_MODES(unlimited_grows_to_the_reserve_and_no_address_moves),
        TEST_BOTH_MODES(min_idle_grows_ahead_of_need),
        TEST_BOTH_MODES(min_idle_still_works_after_a_shrink),
        TEST_BOTH_MODES(try_acquire_grows_in_the_background),
        TEST_BOTH_MODES(others_are_served_during_a_large_growth),
        TEST_BOTH_MODES(raising_the_limit_wakes_waiters_and_keeps_pointers),
        TEST_BOTH_MODES(a_greedy_client_meets_its_quota_and_others_still_acquire),
        TEST_BOTH_MODES(a_quota_set_live_counts_what_is_held_already),
    };
    return RUN_TESTS(tests, argc, argv);
}
