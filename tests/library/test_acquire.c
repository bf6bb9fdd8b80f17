/* Tests acquiring and releasing slots, singly and in batches, when nobody has to wait. */
#include <stdlib.h>
#include <string.h>

#include "proto/wire/limits.h"
#include "tests/support/frames_fixture.h"

static void a_slot_is_shared_memory(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user first = frames_open(daemon, "first"), second = frames_open(daemon, "second");
    poold_slot slot = frames_take(first, 'x');
    assert_int_not_equal(slot.handle, 0);
    assert_int_equal(slot.size, FRAME_SIZE);
    assert_int_equal(slot.tag, 0);
    assert_ok(poold_release(first.client, slot.handle));

    poold_slot next;
    memset(&next, 0xff, sizeof next);
    assert_ok(poold_try_acquire(second.pool, &next));
    assert_int_not_equal(next.handle, slot.handle);
    assert_int_equal(next.tag, 0);
    assert_filled(&next, 'x');
    assert_ok(poold_release(second.client, next.handle));
    poold_disconnect(first.client);
    poold_disconnect(second.client);
    daemon_stop(daemon);
}

static void an_idle_client_hoards_nothing(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 200, "");
    struct user idle = frames_open(daemon, "idle");
    poold_slot slots[200];
    assert_ok(poold_acquire_many(idle.pool, slots, 200, 0));
    for (int i = 0; i < 200; i++)
        assert_ok(poold_release(idle.client, slots[i].handle));
    assert_frames_drain(daemon, 200);
    poold_disconnect(idle.client);
    daemon_stop(daemon);
}

static void a_batch_is_all_or_none(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "");
    struct user user = frames_open(daemon, "user");
    poold_slot first[5], second[4];
    assert_ok(poold_acquire_many(user.pool, first, 5, 0));
    assert_error(poold_acquire_many(user.pool, second, 4, 0), POOLD_E_EXHAUSTED);
    assert_error(poold_acquire_many(user.pool, second, 4, 20), POOLD_E_EXHAUSTED);
    assert_int_equal(frames_stat(daemon, "in_use"), 5);
    assert_ok(poold_acquire_many(user.pool, second, 3, 0));
    assert_ok(poold_release_many(user.client, first, 5));
    assert_ok(poold_release_many(user.client, second, 3));
    assert_frames_drain(daemon, 8);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_batch_that_can_never_fit_does_not_wait_for_ever(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "reserve = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[5];
    assert_error(poold_acquire_many(user.pool, slots, 5, -1), POOLD_E_EXHAUSTED);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void the_largest_batch_comes_and_goes_in_one_call(void **mode)
{
    struct daemon *daemon = frames_start(*mode, LIMIT_ACQUIRE_BATCH, "");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = testing_defer(free, calloc(LIMIT_ACQUIRE_BATCH, sizeof *slots));
    assert_ok(poold_acquire_many(user.pool, slots, LIMIT_ACQUIRE_BATCH, 0));
    assert_int_equal(frames_stat(daemon, "idle"), 0);
    assert_ok(poold_release_many(user.client, slots, LIMIT_ACQUIRE_BATCH));
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_batch_release_tries_all_and_returns_the_first_error(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 8, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[6];
    assert_ok(poold_acquire_many(user.pool, slots, 4, 0));
    assert_ok(poold_release(user.client, slots[1].handle));
    slots[4] = (poold_slot){0};
    slots[5] = slots[3];
    assert_error(poold_release_many(user.client, slots, 6), POOLD_E_DOUBLE_RELEASE);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    assert_int_equal(report_count(daemon, "double_release"), 2);
    assert_int_equal(report_count(daemon, "invalid_release"), 1);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_batch_release_may_mix_pools_of_both_modes(void **state)
{
    (void)state;
    struct daemon *daemon =
        frames_start("direct", 4, "[pool other]\nslot_size = 1K\nslots = 4\nmode = brokered");
    struct user user = frames_open(daemon, "user");
    poold_pool *other;
    assert_ok(poold_open(user.client, "other", &other));
    poold_slot slots[8];
    for (int i = 0; i < 8; i++)
        assert_ok(poold_acquire(i % 2 ? user.pool : other, &slots[i], 0));
    assert_ok(poold_release_many(user.client, slots, 8));
    assert_int_equal(frames_stat(daemon, "idle"), 4);
    assert_int_equal(report_stat(daemon, "other", "idle"), 4);

    /* The call returns the first bad handle's error, whichever side refuses each handle. */
    slots[1].handle = frames_take(user, 0).handle ^ UINT64_MAX;
    assert_error(poold_release_many(user.client, slots, 2), POOLD_E_DOUBLE_RELEASE);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void bad_arguments_are_invalid(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot;
    assert_error(poold_acquire(NULL, &slot, 0), POOLD_E_INVALID);
    assert_error(poold_acquire(user.pool, NULL, 0), POOLD_E_INVALID);
    assert_error(poold_try_acquire(user.pool, NULL), POOLD_E_INVALID);
    assert_error(poold_acquire_many(user.pool, NULL, 2, 0), POOLD_E_INVALID);
    assert_error(poold_release(NULL, 1), POOLD_E_INVALID);
    assert_error(poold_release_many(user.client, NULL, 2), POOLD_E_INVALID);
    assert_error(poold_close(NULL), POOLD_E_INVALID);
    assert_error(poold_pool_get_info(user.pool, &(poold_pool_info){0}), POOLD_E_INVALID);
    assert_ok(poold_acquire_many(user.pool, &slot, 0, 0));
    assert_ok(poold_release_many(user.client, &slot, 0));
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    poold_disconnect(user.client);
    poold_disconnect(NULL);
    daemon_stop(daemon);
}

static void the_function_forms_work_without_the_macros(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[4];
    assert_ok((poold_acquire)(user.pool, &slots[0], 0));
    assert_ok((poold_try_acquire)(user.pool, &slots[1]));
    assert_ok((poold_acquire_many)(user.pool, &slots[2], 2, 0));
    assert_actor(report_inspect(daemon, slots[0].handle), "acquired", "user", "not recorded");
    assert_ok((poold_release)(user.client, slots[0].handle));
    assert_ok((poold_release_many)(user.client, &slots[1], 3));
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void every_error_has_a_description_of_its_own(void **state)
{
    (void)state;
    for (int error = 0; error >= POOLD_E_UNKNOWN_METHOD; error--) {
        assert_string_not_equal(poold_strerror(error), poold_strerror(INT32_MIN));
        for (int other = 0; other > error; other--)
            assert_string_not_equal(poold_strerror(error), poold_strerror(other));
    }
    assert_string_equal(poold_version(), POOLD_VERSION);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_slot_is_shared_memory),
        TEST_BOTH_MODES(an_idle_client_hoards_nothing),
        TEST_BOTH_MODES(a_batch_is_all_or_none),
        TEST_BOTH_MODES(a_batch_that_can_never_fit_does_not_wait_for_ever),
        TEST_BOTH_MODES(the_largest_batch_comes_and_goes_in_one_call),
        TEST_BOTH_MODES(a_batch_release_tries_all_and_returns_the_first_error),
        TEST(a_batch_release_may_mix_pools_of_both_modes),
        TEST_BOTH_MODES(bad_arguments_are_invalid),
        TEST_BOTH_MODES(the_function_forms_work_without_the_macros),
        TEST(every_error_has_a_description_of_its_own),
    };
    return RUN_TESTS(tests, argc, argv);
}
