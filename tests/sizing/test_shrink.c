/* Tests giving memory back: on request, by `max_idle` and `idle_timeout`, and while clients are
 * busy. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/sizing_fixture.h"

#define WORKERS 3
#define RESIZES 400

static json_t *shrink(const struct daemon *daemon, const char *key, int count)
{
    return report(daemon, "shrink", value_of("{s:s,s:i}", "pool", "frames", key, count));
}

static void shrink_goes_by_or_to_a_number_or_down_to_slots(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4\nmax_slots = 32");
    struct user user = frames_open(daemon, "user");
    sizing_burst(user, 32);
    assert_int_at(shrink(daemon, "by", 5), "changed", 5);
    assert_size(daemon, "frames", 27);
    assert_int_at(shrink(daemon, "to", 30), "changed", 0);
    assert_int_at(shrink(daemon, "by", 0), "changed", 0);
    assert_ok(poold_shrink(user.pool, 20));
    assert_size(daemon, "frames", 20);
    assert_int_at(report(daemon, "shrink", frames_named()), "changed", 16);
    assert_size(daemon, "frames", 4);
    assert_int_at(shrink(daemon, "by", 100), "changed", 4);
    assert_size(daemon, "frames", 0);
    sizing_burst(user, 32);
    assert_ok(poold_clear(user.pool));
    assert_size(daemon, "frames", 0);
    sizing_finish(daemon, user);
}

static void a_bad_shrink_is_refused(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    static const char *const requests[] = {
        "{\"pool\": \"frames\", \"to\": 1, \"by\": 1}", "{\"pool\": \"frames\", \"to\": -1}",
        "{\"pool\": \"frames\", \"by\": \"all\"}", "{\"to\": 0}"};
    struct wire *wire = wire_connect(daemon->socket);
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        assert_text_at(wire_refused(wire, "shrink", value_parse(requests[i])), "code", "invalid");
    assert_size(daemon, "frames", 4);
    daemon_stop(daemon);
}

static void held_slots_are_untouched_and_gaps_are_regrown(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 24\nreserve = 24\ngrow_by = 5");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 24);
    for (size_t i = 0; i < 24; i += 3)
        sizing_release(user, &slots[i], 2);
    assert_ok(poold_clear(user.pool));
    assert_size(daemon, "frames", 8);
    assert_ledgers_sound(daemon);

    poold_slot *again = sizing_take(user, 16);
    assert_size(daemon, "frames", 24);
    for (size_t i = 2; i < 24; i += 3)
        sizing_release(user, &slots[i], 1);
    assert_error(poold_release(user.client, slots[0].handle), POOLD_E_STALE);
    sizing_release(user, again, 16);
    assert_frames_drain(daemon, 24);
    sizing_finish(daemon, user);
}

static void a_handle_of_a_trimmed_slot_is_refused_and_commits_nothing(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 4\naudit = strict");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 4);
    sizing_release(user, slots, 4);
    assert_ok(poold_clear(user.pool));
    assert_error(poold_release(user.client, slots[3].handle), POOLD_E_DOUBLE_RELEASE);
    assert_ledgers_sound(daemon);
    assert_int_equal(sizing_kernel_bytes(daemon, "frames"), 0);
    sizing_burst(user, 4);
    assert_int_equal(report_count(daemon, "write_after_release"), 0);
    assert_int_equal(report_count(daemon, "overrun"), 0);
    sizing_finish(daemon, user);
}

static void small_slots_give_back_only_pages_that_nobody_holds(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 0, "align = 8\nmax_slots = 2000");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 2000);
    for (size_t i = 0; i < 2000; i += 500)
        sizing_release(user, &slots[i], 499);
    assert_ok(poold_clear(user.pool));
    assert_int_equal(frames_stat(daemon, "slots"), 4);
    assert_true(sizing_kernel_bytes(daemon, "frames") <= 8 * sysconf(_SC_PAGESIZE));
    for (size_t i = 499; i < 2000; i += 500)
        sizing_release(user, &slots[i], 1);
    assert_ok(poold_clear(user.pool));
    assert_int_equal(sizing_kernel_bytes(daemon, "frames"), 0);
    sizing_finish(daemon, user);
}

static void max_idle_bounds_idle_slots_and_not_held_ones(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 5\nmax_slots = 40\nmax_idle = 3");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 40);
    sizing_release(user, slots, 20);
    AWAIT(frames_stat(daemon, "slots") == 23);
    assert_size(daemon, "frames", 23);
    sizing_release(user, slots + 20, 20);
    AWAIT(frames_stat(daemon, "slots") == 5);
    assert_size(daemon, "frames", 5);
    sizing_finish(daemon, user);
}

static void idle_timeout_trims_with_or_without_a_client(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 2\nmax_slots = 32\nidle_timeout = 100ms");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 32);
    sizing_release(user, slots, 26);
    AWAIT(frames_stat(daemon, "slots") == 6);
    assert_size(daemon, "frames", 6);
    sizing_release(user, slots + 26, 6);
    poold_disconnect(user.client);
    AWAIT(frames_stat(daemon, "slots") == 2);
    assert_size(daemon, "frames", 2);
    daemon_stop(daemon);
}

static void idle_timeout_waits_for_its_quiet_spell(void **mode)
{
    const char *clock = sizing_config("clock", *mode, "max_slots = 4\nidle_timeout = 200ms");
    struct daemon *daemon =
        sizing_start(*mode, text_of("max_slots = 16\nidle_timeout = 1h\n%s", clock));
    struct user user = frames_open(daemon, "user");
    sizing_burst(user, 16);
    report(daemon, "prewarm", value_of("{s:s,s:i}", "pool", "clock", "slots", 4));
    AWAIT(report_stat(daemon, "clock", "slots") == 0);
    assert_size(daemon, "frames", 16);
    assert_ok(poold_set(user.client, "frames", "idle_timeout", "50ms"));
    AWAIT(frames_stat(daemon, "slots") == 0);
    sizing_finish(daemon, user);
}

static void a_client_that_prefaults_during_a_shrink_does_not_undo_it(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "max_slots = 256\nprefault = yes");
    struct wire *admin = wire_connect(daemon->socket);
    for (int round = 0; round < 10; round++) {
        struct user user = {.client = daemon_connect(daemon, "user")};
        wire_call(admin, "prewarm", value_of("{s:s,s:i}", "pool", "frames", "slots", 256));
        uint32_t id = wire_request(admin, "shrink", frames_named());
        assert_ok(poold_open(user.client, "frames", &user.pool));
        assert_int_at(wire_result(admin, id), "slots", 0);
        poold_disconnect(user.client);
        AWAIT(sizing_kernel_bytes(daemon, "frames") == 0);
    }
    daemon_stop(daemon);
}

/* Never holds more than its share, so no acquire may fail, even with a timeout of 0. */
static void churn(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "worker");
    uint64_t acquires = 0;
    child_post(parent, 0);
    for (size_t round = (size_t)getpid(); !is_readable(parent->in); round++) {
        poold_slot slots[16];
        size_t count = 1 + round * 7 % COUNT_OF(slots), step = round % 3 ? 1 : count;
        for (size_t i = 0; i < count; i += step)
            assert_ok(poold_acquire_many(user.pool, &slots[i], step, 0));
        for (size_t i = 0; i < count; i++)
            sizing_stamp(&slots[i]);
        sizing_release(user, slots, count);
        acquires += count;
    }
    poold_disconnect(user.client);
    child_post(parent, acquires);
}

static void resize_under_load(const char *mode, const char *settings)
{
    struct daemon *daemon =
        daemon_start("[pool frames]\nmode = %s\nmax_slots = %d\ngrow_by = 3\n%s\n", mode,
                     16 * WORKERS, settings);
    struct child *workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        child_take(workers[i] = child_start(churn, daemon));
    struct user user = frames_open(daemon, "resizer");
    for (size_t i = 0; i < RESIZES; i++) {
        assert_ok(poold_shrink(user.pool, i % 4 * 5));
        if (i % 3 == 0)
            assert_ok(poold_prewarm(user.pool, i % 47));
        if (i % 50 == 0)
            assert_ledgers_sound(daemon);
    }
    uint64_t acquires = 0;
    for (int i = 0; i < WORKERS; i++) {
        child_post(workers[i], 0);
        acquires += child_take(workers[i]);
        child_join(workers[i]);
    }
    json_t *stats = report_pool(daemon, "frames");
    assert_int_at(stats, "in_use", 0);
    assert_int_at(stats, "acquires", acquires);
    assert_int_at(stats, "failures", 0);
    assert_int_at(stats, "events.write_after_release", 0);
    assert_int_at(stats, "events.overrun", 0);
    /* A prefault that raced a trim leaves pages for the sweep to give back. */
    AWAIT(frames_stat(daemon, "committed_bytes") == sizing_kernel_bytes(daemon, "frames"));
    assert_ok(poold_clear(user.pool));
    assert_size(daemon, "frames", 0);
    assert_ok(poold_prewarm(user.pool, (size_t)16 * WORKERS));
    assert_frames_drain(daemon, (size_t)16 * WORKERS);
    sizing_finish(daemon, user);
}

static void payloads_survive_concurrent_resizing(void **mode)
{
    resize_under_load(*mode, "slot_size = 8K");
}

static void payloads_that_share_pages_survive_resizing(void **mode)
{
    resize_under_load(*mode, "slot_size = 1500\norder = fifo");
}

static void strict_payloads_survive_resizing(void **mode)
{
    resize_under_load(*mode, "slot_size = 3000\naudit = strict\nreset = zero");
}

static void prefaulted_payloads_survive_resizing(void **mode)
{
    resize_under_load(*mode, "slot_size = 32K\nprefault = yes");
}

/* Each of these needs a sweep of its own, and the pools are swept together. */
static void let_sweeps_pass(const struct daemon *daemon, struct user clock)
{
    for (int i = 0; i < 2; i++) {
        sizing_burst(clock, 1);
        AWAIT(report_stat(daemon, "clock", "slots") == 0);
    }
}

static void the_growth_for_a_try_waits_for_the_next_one(void **mode)
{
    const char *keys = "max_slots = 8\ngrow_by = 4\nmax_idle = 0";
    struct daemon *daemon =
        sizing_start(*mode, text_of("%s\n%s", keys, sizing_config("clock", *mode, keys)));
    struct user user = frames_open(daemon, "user"), clock = sizing_open(daemon, "clock", "clock");
    poold_slot slot;
    assert_error(poold_try_acquire(user.pool, &slot), POOLD_E_EXHAUSTED);
    AWAIT(frames_stat(daemon, "growths") == 1);
    let_sweeps_pass(daemon, clock);
    AWAIT(frames_stat(daemon, "slots") <= 1);
    assert_ok(poold_try_acquire(user.pool, &slot));
    assert_ok(poold_release(user.client, slot.handle));
    AWAIT(frames_stat(daemon, "slots") == 0);

    assert_error(poold_try_acquire(user.pool, &slot), POOLD_E_EXHAUSTED);
    AWAIT(frames_stat(daemon, "growths") == 2);
    assert_ok(poold_close(user.pool));
    AWAIT(frames_stat(daemon, "slots") == 0);
    poold_disconnect(clock.client);
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(shrink_goes_by_or_to_a_number_or_down_to_slots),
        TEST_BOTH_MODES(a_bad_shrink_is_refused),
        TEST_BOTH_MODES(held_slots_are_untouched_and_gaps_are_regrown),
        TEST_BOTH_MODES(a_handle_of_a_trimmed_slot_is_refused_and_commits_nothing),
        TEST_BOTH_MODES(small_slots_give_back_only_pages_that_nobody_holds),
        TEST_BOTH_MODES(max_idle_bounds_idle_slots_and_not_held_ones),
        TEST_BOTH_MODES(idle_timeout_trims_with_or_without_a_client),
        TEST_BOTH_MODES(idle_timeout_waits_for_its_quiet_spell),
        TEST_BOTH_MODES(a_client_that_prefaults_during_a_shrink_does_not_undo_it),
        TEST_BOTH_MODES(payloads_survive_concurrent_resizing),
        TEST_BOTH_MODES(payloads_that_share_pages_survive_resizing),
        TEST_BOTH_MODES(strict_payloads_survive_resizing),
        TEST_BOTH_MODES(prefaulted_payloads_survive_resizing),
        TEST_BOTH_MODES(the_growth_for_a_try_waits_for_the_next_one),
    };
    return RUN_TESTS(tests, argc, argv);
}
