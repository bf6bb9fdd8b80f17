/* Tests `per_client_max`: a greedy client is stopped at its quota, and the others still acquire. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/ctl_tool.h"
#include "tests/support/pool_helpers.h"

/* Requires that the client has room for just `count` more, and takes them. */
static void assert_room_for(struct user user, size_t count)
{
    poold_slot slot;
    for (size_t i = 0; i < count; i++)
        assert_ok(poold_acquire(user.pool, &slot, AWAIT_MS));
    assert_error(poold_acquire(user.pool, &slot, -1), POOLD_E_QUOTA);
    assert_error(poold_try_acquire(user.pool, &slot), POOLD_E_QUOTA);
}

static void a_greedy_client_leaves_room_for_others(void **state)
{
    struct daemon *daemon = frames_start(*state, 9, "per_client_max = 3");
    struct user greedy = frames_open(daemon, "greedy");
    assert_room_for(greedy, 3);
    assert_contains(poold_last_error(), "per_client_max");

    struct session session = frames_session(daemon, "plain");
    wire_call(session.wire, "acquire", value_of("{s:s,s:i}", "pool", "frames", "count", 3));
    assert_refused(session.wire, "acquire", frames_named(), "quota");
    frames_holder_finish(frames_holder(daemon, "modest", 3));
    wire_call(session.wire, "release_all", NULL);
    session_take(session);
    wire_close(session.wire);
    finish_all_free(daemon, greedy.client);
}

static void a_batch_fits_whole_or_not_at_all(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "per_client_max = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[5];
    assert_error(poold_acquire_many(user.pool, slots, 5, -1), POOLD_E_QUOTA);
    assert_ok(poold_acquire_many(user.pool, slots, 3, 0));
    assert_error(poold_acquire_many(user.pool, slots + 3, 2, 0), POOLD_E_QUOTA);
    assert_int_equal(frames_stat(daemon, "in_use"), 3);
    assert_ok(poold_release_many(user.client, slots, 2));
    assert_error(poold_release(user.client, slots[0].handle), POOLD_E_DOUBLE_RELEASE);
    assert_room_for(user, 3);
    finish_all_free(daemon, user.client);
}

static void a_quota_is_set_live(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[4];
    assert_ok(poold_acquire_many(user.pool, slots, 4, 0));
    assert_ok(poold_set(user.client, "frames", "per_client_max", "2"));
    assert_room_for(user, 0);
    assert_ok(poold_release_many(user.client, slots, 3));
    assert_room_for(user, 1);
    assert_ok(poold_set(user.client, "frames", "per_client_max", "unlimited"));
    assert_ok(poold_acquire_many(user.pool, slots, 3, 0));
    assert_ok(poold_set(user.client, "frames", "per_client_max", "6"));
    assert_room_for(user, 1);
    finish_all_free(daemon, user.client);
}

static void slots_that_are_gone_count_no_longer(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "per_client_max = 2");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[2];
    assert_ok(poold_acquire_with(user.pool, slots, 2, OPTIONS(.ttl_ms = 1)));
    AWAIT(frames_count_state(daemon, "revoked") == 2);
    assert_error(poold_release_many(user.client, slots, 2), POOLD_E_REVOKED);
    assert_ok(poold_release_after(user.client, frames_take(user, 'a').handle, BRIEF_MS));
    assert_room_for(user, 2);
    report(daemon, "reclaim", value_of("{s:s,s:b}", "client", "user", "force", true));
    assert_room_for(user, 2);
    assert_ok(poold_release_all(user.client, NULL, NULL));
    assert_room_for(user, 2);
    finish_all_free(daemon, user.client);
}

static void unnoticed_revocations_do_not_let_a_client_drain_the_pool(void **state)
{
    struct daemon *daemon = frames_start(*state, 4, "per_client_max = 2");
    struct user user = frames_open(daemon, "greedy");
    poold_slot slots[2];
    assert_ok(poold_acquire_with(user.pool, slots, 2, OPTIONS(.ttl_ms = 1)));
    AWAIT(frames_count_state(daemon, "revoked") == 2);
    assert_room_for(user, 0);
    frames_holder_finish(frames_holder(daemon, "modest", 2));
    finish_all_free(daemon, user.client);
}

static void parts_count_against_the_quota(void **state)
{
    struct daemon *daemon = frames_start(*state, 8, "per_client_max = 3");
    struct user user = frames_open(daemon, "user");
    const poold_source one = {.pool = user.pool}, sources[] = {one, one, one, one};
    poold_slot slots[4];
    assert_error(poold_acquire_assembly(user.client, sources, 4, slots, NULL), POOLD_E_QUOTA);
    assert_ok(poold_acquire_assembly(user.client, sources, 3, slots, NULL));
    assert_room_for(user, 0);
    assert_ok(poold_release(user.client, slots[0].handle));
    assert_room_for(user, 3);
    finish_all_free(daemon, user.client);
}

static void waiting_requests_cannot_pass_the_quota(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "per_client_max = 2");
    struct child *holder = frames_holder(daemon, "holder", 2);
    struct session session = frames_session(daemon, "greedy");
    struct user admin = frames_open(daemon, "admin");
    assert_ok(poold_set(admin.client, "frames", "per_client_max", "1"));
    json_t *wait = value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", -1);
    wire_request(session.wire, "acquire", wait);
    wire_request(session.wire, "acquire", wait);
    AWAIT(frames_stat(daemon, "waiters") > 0);
    frames_holder_finish(holder);
    json_t *replies = value_of("[O,O]", wire_receive(session.wire), wire_receive(session.wire));
    assert_int_equal(frames_stat(daemon, "in_use"), 1);
    assert_contains(value_dump(replies), "quota");
    wire_close(session.wire);
    finish_all_free(daemon, admin.client);
}

struct shared {
    struct user user;
    atomic_int held, faults;
};

static void *contend(void *context)
{
    struct shared *shared = context;
    for (int round = 0; round < 1500; round++) {
        poold_slot slots[2];
        int count = 1 + round % 2;
        int error = poold_acquire_many(shared->user.pool, slots, (size_t)count, 0);
        if (error) {
            shared->faults += error != POOLD_E_QUOTA;
            continue;
        }
        shared->faults += atomic_fetch_add(&shared->held, count) + count > 3;
        if (round % 64 == 0)
            sched_yield();
        shared->held -= count;
        shared->faults += poold_release_many(shared->user.client, slots, (size_t)count) != 0;
    }
    return NULL;
}

static void threads_share_one_quota(void **state)
{
    struct daemon *daemon = frames_start(*state, 16, "per_client_max = 3");
    struct shared shared = {.user = frames_open(daemon, "user")};
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        require(pthread_create(&threads[i], NULL, contend, &shared) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(shared.faults, 0);
    assert_room_for(shared.user, 3);
    finish_all_free(daemon, shared.user.client);
}

static void refusals_are_counted_and_explained(void **state)
{
    struct daemon *daemon = frames_start(*state, 9, "per_client_max = 2");
    struct child *modest = frames_holder(daemon, "modest", 1);
    struct user greedy = frames_open(daemon, "greedy");
    poold_slot slot;
    assert_room_for(greedy, 2);
    assert_error(poold_acquire_template(frames_template(greedy.client, "note", "x"), &slot, NULL),
                 POOLD_E_QUOTA);
    assert_int_equal(frames_stat(daemon, "failures"), 3);
    assert_int_at(report_template(daemon, "note"), "failures", 1);
    assert_text_at(report_events(daemon, "exhausted"), "0.limit", "per_client_max");

    const char *why = CTL_TEXT(daemon, "why", "frames");
    assert_contains(why, "per_client_max is 2, and has refused 3 acquires");
    assert_contains(why, "At that limit: greedy");
    assert_lacks(why, "At that limit: modest");
    assert_contains(why, "set frames per_client_max=4");
    assert_lacks(why, "max_slots=");
    frames_holder_finish(modest);
    finish_all_free(daemon, greedy.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_greedy_client_leaves_room_for_others),
        TEST_BOTH_MODES(a_batch_fits_whole_or_not_at_all),
        TEST_BOTH_MODES(a_quota_is_set_live),
        TEST_BOTH_MODES(slots_that_are_gone_count_no_longer),
        TEST_BOTH_MODES(unnoticed_revocations_do_not_let_a_client_drain_the_pool),
        TEST_BOTH_MODES(parts_count_against_the_quota),
        TEST_BOTH_MODES(waiting_requests_cannot_pass_the_quota),
        TEST_BOTH_MODES(threads_share_one_quota),
        TEST_BOTH_MODES(refusals_are_counted_and_explained),
    };
    return RUN_TESTS(tests, argc, argv);
}
