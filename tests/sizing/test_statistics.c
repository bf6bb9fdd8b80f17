/* Tests the numbers in `stats`, for pools and templates. */
#include "tests/support/sizing_fixture.h"

static void a_pool_counts_what_happened(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2\nmax_slots = 8\ngrow_by = 3");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 8), none;
    for (int i = 0; i < 3; i++)
        assert_error(poold_try_acquire(user.pool, &none), POOLD_E_EXHAUSTED);
    sizing_release(user, slots, 5);
    session_take(frames_session(daemon, "plain"));
    json_t *stats = report_pool(daemon, "frames");
    assert_int_at(stats, "slots", 8);
    assert_int_at(stats, "min_slots", 2);
    assert_int_at(stats, "in_use", 4);
    assert_int_at(stats, "idle", 4);
    assert_int_at(stats, "peak", 8);
    assert_int_at(stats, "committed_bytes", 8 * BIG);
    assert_int_at(stats, "acquires", 9);
    assert_int_at(stats, "growths", 2);
    assert_int_at(stats, "failures", 3);
    sizing_finish(daemon, user);
}

static void counts_outlive_a_shrink_and_the_client(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 16");
    for (int round = 1; round <= 3; round++) {
        struct user user = frames_open(daemon, "user");
        sizing_burst(user, 10);
        assert_ok(poold_clear(user.pool));
        poold_disconnect(user.client);
        assert_int_equal(frames_stat(daemon, "acquires"), 10 * round);
        assert_int_equal(frames_stat(daemon, "peak"), 10);
    }
    daemon_stop(daemon);
}

static void cycle(struct user user, int times)
{
    for (int i = 0; i < times; i++) {
        poold_slot slot;
        assert_ok(poold_acquire(user.pool, &slot, 0));
        assert_ok(poold_release(user.client, slot.handle));
    }
}

static void assert_exact_peak(const char *mode, const char *order)
{
    struct daemon *daemon = frames_start(mode, 200, text_of("order = %s", order));
    struct user user = frames_open(daemon, "user"), other = frames_open(daemon, "other");
    cycle(user, 300);
    cycle(other, 300);
    assert_int_equal(frames_stat(daemon, "peak"), 1);
    sizing_burst(user, 70);
    sizing_burst(other, 69);
    cycle(user, 300);
    assert_int_equal(frames_stat(daemon, "peak"), 70);

    poold_slot many[200], *held = sizing_take(other, 30);
    assert_error(poold_acquire_many(user.pool, many, 171, 0), POOLD_E_EXHAUSTED);
    assert_int_equal(frames_stat(daemon, "peak"), 70);
    sizing_burst(user, 41);
    sizing_release(other, held, 30);
    assert_int_equal(frames_stat(daemon, "peak"), 71);
    poold_disconnect(other.client);
    sizing_finish(daemon, user);
}

static void the_lifo_peak_is_exact_after_short_bursts(void **mode)
{
    assert_exact_peak(*mode, "lifo");
}

static void the_fifo_peak_is_exact_after_short_bursts(void **mode)
{
    assert_exact_peak(*mode, "fifo");
}

static void the_peak_misses_no_burst_after_a_change_to_lifo(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 32, "order = fifo");
    struct user user = frames_open(daemon, "user");
    cycle(user, 64);
    assert_ok(poold_set(user.client, "frames", "order", "lifo"));
    sizing_burst(user, 10);
    assert_in_range(frames_stat(daemon, "peak"), 10, 32);
    sizing_finish(daemon, user);
}

static void the_peak_misses_no_burst_after_a_change_to_fifo(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 32, "");
    struct user user = frames_open(daemon, "user");
    poold_slot *held = sizing_take(user, 10);
    assert_ok(poold_set(user.client, "frames", "order", "fifo"));
    sizing_burst(user, 5);
    sizing_release(user, held, 10);
    assert_int_equal(frames_stat(daemon, "peak"), 15);
    sizing_finish(daemon, user);
}

static void a_dead_holder_does_not_inflate_the_fifo_peak(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 32, "order = fifo");
    child_kill(frames_holder(daemon, "doomed", 10));
    AWAIT(frames_stat(daemon, "in_use") == 0);
    struct user user = frames_open(daemon, "user");
    sizing_burst(user, 12);
    assert_int_equal(frames_stat(daemon, "peak"), 12);
    sizing_finish(daemon, user);
}

static poold_template *define(poold_client *client, const char *name, size_t length)
{
    static const char bytes[100] = "initial";
    poold_template *from;
    poold_template_definition definition = {
        .size = sizeof definition, .pool_name = "frames", .bytes = bytes, .length = length};
    assert_ok(poold_template_define(client, name, &definition));
    assert_ok(poold_template_open(client, name, &from));
    return from;
}

static void each_template_has_numbers_of_its_own(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2\nmax_slots = 6\ngrow_by = 2");
    struct user user = frames_open(daemon, "user");
    poold_template *spark = define(user.client, "spark", 100);
    poold_template *smoke = define(user.client, "smoke", 30);
    poold_slot slots[7];
    for (int i = 0; i < 6; i++)
        assert_ok(poold_acquire_template(i < 2 ? smoke : spark, &slots[i], NULL));
    assert_error(poold_acquire_template(spark, &slots[6], NULL), POOLD_E_EXHAUSTED);
    assert_ok(poold_release_many(user.client, slots + 3, 3));

    json_t *stats = report(daemon, "stats", NULL);
    assert_int_at(stats, "pools.0.template_bytes", 130);
    json_t *numbers = value_only(value_select(value_array(stats, "templates"), "name", "spark"));
    assert_int_at(numbers, "slots", 4);
    assert_int_at(numbers, "in_use", 1);
    assert_int_at(numbers, "idle", 3);
    assert_int_at(numbers, "peak", 4);
    assert_int_at(numbers, "committed_bytes", BIG);
    assert_int_at(numbers, "template_bytes", 100);
    assert_int_at(numbers, "acquires", 4);
    assert_int_at(numbers, "growths", 2);
    assert_int_at(numbers, "failures", 1);
    numbers = value_only(value_select(value_array(stats, "templates"), "name", "smoke"));
    assert_int_at(numbers, "peak", 2);
    assert_int_at(numbers, "growths", 0);
    assert_int_at(numbers, "failures", 0);
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_pool_counts_what_happened),
        TEST_BOTH_MODES(counts_outlive_a_shrink_and_the_client),
        TEST_BOTH_MODES(the_lifo_peak_is_exact_after_short_bursts),
        TEST_BOTH_MODES(the_fifo_peak_is_exact_after_short_bursts),
        TEST_BOTH_MODES(the_peak_misses_no_burst_after_a_change_to_lifo),
        TEST_BOTH_MODES(the_peak_misses_no_burst_after_a_change_to_fifo),
        TEST_BOTH_MODES(a_dead_holder_does_not_inflate_the_fifo_peak),
        TEST_BOTH_MODES(each_template_has_numbers_of_its_own),
    };
    return RUN_TESTS(tests, argc, argv);
}
