/* Tests the `memory_budget` that pools share. */
#include "tests/support/sizing_fixture.h"
#include "tests/support/users.h"

#define BUDGET_SLOTS 32
#define BUDGET (BUDGET_SLOTS * BIG)

/* Starts "frames" and "other". Each has a floor of 4 slots, and could take the whole budget. */
static struct daemon *start_pair(const char *mode)
{
    const char *keys = "slots = 4\nmax_slots = unlimited\ngrow_by = 4";
    return daemon_start("[daemon]\nmemory_budget = %d\n%s%s", (int)BUDGET,
                        sizing_config("frames", mode, keys), sizing_config("other", mode, keys));
}

static int64_t kernel_total(const struct daemon *daemon)
{
    return sizing_kernel_bytes(daemon, "frames") + sizing_kernel_bytes(daemon, "other");
}

/* Acquires until the pool is exhausted, and returns how many that gave. */
static int64_t take_all(struct user user)
{
    int64_t count = 0;
    poold_slot slot;
    int error;
    for (; !(error = poold_acquire(user.pool, &slot, 0)); count++)
        sizing_stamp(&slot);
    assert_error(error, POOLD_E_EXHAUSTED);
    return count;
}

static void idle_slots_move_to_the_pool_in_need_but_never_the_floor(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct user users[] = {frames_open(daemon, "one"), sizing_open(daemon, "other", "two")};
    for (int round = 0; round < 4; round++) {
        assert_int_equal(take_all(users[round % 2]), BUDGET_SLOTS - 4);
        assert_size(daemon, round % 2 ? "frames" : "other", 4);
        assert_int_equal(kernel_total(daemon), BUDGET);
        assert_ok(poold_release_all(users[round % 2].client, NULL, NULL));
    }
    assert_int_at(report(daemon, "stats", NULL), "daemon.committed_bytes", BUDGET);
    poold_disconnect(users[1].client);
    sizing_finish(daemon, users[0]);
}

static void held_and_pinned_slots_are_not_given_up(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct user user = frames_open(daemon, "user"), other = sizing_open(daemon, "other", "other");
    poold_slot *slots = sizing_take(other, 28);
    sizing_release(other, slots, 10);
    assert_ok(poold_pin(other.pool, NULL));
    assert_int_equal(take_all(user), 4);
    assert_text_at(report(daemon, "why", frames_named()), "limit", "memory_budget");
    assert_ok(poold_unpin(other.pool));
    assert_int_equal(take_all(user), 10);
    assert_error(poold_prewarm(user.pool, 15), POOLD_E_EXHAUSTED);
    assert_contains(poold_last_error(), "memory_budget");
    sizing_release(other, slots + 10, 18);
    poold_disconnect(other.client);
    sizing_finish(daemon, user);
}

static void a_waiter_is_served_by_a_release_elsewhere_or_a_larger_budget(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct user user = frames_open(daemon, "user"), other = sizing_open(daemon, "other", "other");
    poold_slot *slots = sizing_take(other, 28);
    sizing_take(user, 4);
    struct child *waiter = sizing_waiter(daemon, "frames", 0);
    sizing_release(other, slots, 1);
    child_join(waiter);

    assert_int_equal(take_all(user), 1);
    waiter = sizing_waiter(daemon, "frames", 0);
    assert_ok(poold_set(user.client, NULL, "memory_budget", "4M"));
    child_join(waiter);
    poold_disconnect(other.client);
    sizing_finish(daemon, user);
}

static void every_way_of_growing_draws_on_the_others(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct user user = frames_open(daemon, "user");
    report(daemon, "prewarm", value_of("{s:s,s:i}", "pool", "other", "slots", 28));
    poold_slot slot;
    sizing_take(user, 4);
    AWAIT(poold_try_acquire(user.pool, &slot) == 0);
    assert_ok(poold_prewarm(user.pool, 12));
    assert_ok(poold_set(user.client, "frames", "slots", "16"));
    poold_pool *made;
    poold_pool_definition definition = {.size = sizeof definition, .slot_size = BIG, .slots = 12};
    assert_ok(poold_open_or_create(user.client, "made", &definition, &made));
    assert_size(daemon, "frames", 16);
    assert_size(daemon, "other", 4);

    assert_error(poold_open_or_create(user.client, "extra", &definition, &made), POOLD_E_EXHAUSTED);
    assert_contains(poold_last_error(), "memory_budget");
    assert_false(sizing_pool_exists(daemon, "extra"));
    sizing_finish(daemon, user);
}

static void a_lowered_budget_is_met_from_idle_slots(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct user user = frames_open(daemon, "user");
    sizing_burst(user, 28);
    assert_error(poold_set(user.client, NULL, "memory_budget", "256K"), POOLD_E_INVALID);
    assert_contains(poold_last_error(), "512");
    assert_ok(poold_set(user.client, NULL, "memory_budget", "1M"));
    AWAIT(kernel_total(daemon) <= 16 * BIG);
    assert_int_equal(take_all(user), 12);
    sizing_finish(daemon, user);
}

static void share_among_small_slots(const char *mode, int budget, int first, int second)
{
    const char *keys = text_of("mode = %s\nalign = 8\nslots = 1\nmax_slots = unlimited", mode);
    struct daemon *daemon = daemon_start("[daemon]\nmemory_budget = %d\n"
                                         "[pool frames]\nslot_size = %d\n%s\n"
                                         "[pool other]\nslot_size = %d\n%s\n",
                                         budget, first, keys, second, keys);
    struct user users[] = {frames_open(daemon, "one"), sizing_open(daemon, "other", "two")};
    for (int round = 0; round < 4; round++) {
        int64_t bytes = take_all(users[round % 2]) * (round % 2 ? second : first);
        assert_in_range(kernel_total(daemon), bytes, budget);
        assert_in_range(bytes, budget * 3 / 4, budget);
        assert_ok(poold_release_all(users[round % 2].client, NULL, NULL));
    }
    poold_disconnect(users[1].client);
    sizing_finish(daemon, users[0]);
}

static void small_slots_share_the_budget(void **mode)
{
    share_among_small_slots(*mode, 512 * 1024, 200, 5000);
}

static void a_budget_that_is_not_whole_pages_is_not_exceeded(void **mode)
{
    share_among_small_slots(*mode, 500000, 200, 1000);
}

static void scattered_small_slots_can_be_regrown_within_a_full_budget(void **mode)
{
    struct daemon *daemon =
        frames_start(*mode, 0, "max_slots = unlimited\n[daemon]\nmemory_budget = 64K");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 256);
    for (size_t i = 0; i < 256; i += 4)
        sizing_release(user, &slots[i], 3);
    assert_ok(poold_clear(user.pool));
    assert_int_equal(take_all(user), 192);
    assert_int_equal(sizing_kernel_bytes(daemon, "frames"), 65536);
    sizing_finish(daemon, user);
}

struct rival {
    const struct daemon *daemon;
    const char *pool;
};

static void compete(struct child *parent, void *context)
{
    const struct rival *rival = context;
    struct user user = sizing_open(rival->daemon, rival->pool, "rival");
    for (int round = 0; round < 100; round++) {
        poold_slot slots[20];
        assert_ok(poold_acquire_many(user.pool, slots, COUNT_OF(slots), -1));
        for (size_t i = 0; i < COUNT_OF(slots); i++)
            sizing_stamp(&slots[i]);
        sizing_release(user, slots, COUNT_OF(slots));
    }
    poold_disconnect(user.client);
    child_post(parent, 0);
}

static bool is_within_budget_and_done(const struct daemon *daemon, struct child *const *rivals)
{
    assert_in_range(value_int(report(daemon, "stats", NULL), "daemon.committed_bytes"), 0, BUDGET);
    return is_readable(rivals[0]->in) && is_readable(rivals[1]->in);
}

static void two_pools_that_cannot_both_fit_take_turns(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct child *rivals[] = {child_start(compete, &(struct rival){daemon, "frames"}),
                              child_start(compete, &(struct rival){daemon, "other"})};
    AWAIT(is_within_budget_and_done(daemon, rivals));
    child_join(rivals[0]);
    child_join(rivals[1]);
    assert_in_range(kernel_total(daemon), 0, BUDGET);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void two_waiting_batches_do_not_block_each_other(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct user users[] = {frames_open(daemon, "one"), sizing_open(daemon, "other", "two")};
    poold_slot *held[] = {sizing_take(users[0], 16), sizing_take(users[1], 16)};
    struct child *rivals[] = {child_start(compete, &(struct rival){daemon, "frames"}),
                              child_start(compete, &(struct rival){daemon, "other"})};
    AWAIT(frames_stat(daemon, "waiters") && report_stat(daemon, "other", "waiters"));
    sizing_release(users[0], held[0], 16);
    sizing_release(users[1], held[1], 16);
    child_join(rivals[0]);
    child_join(rivals[1]);
    poold_disconnect(users[1].client);
    sizing_finish(daemon, users[0]);
}

static void a_channel_takes_its_memory_from_the_budget(void **mode)
{
    struct daemon *daemon = start_pair(*mode);
    struct user user = frames_open(daemon, "user");
    struct wire *wire = frames_session(daemon, "creator").wire;
    json_t *channel = args("{'channel':'c','role':'send','remove':true}");
    assert_int_equal(take_all(user), BUDGET_SLOTS - 4);
    assert_contains(value_text(wire_refused(wire, "channel_open", channel), "message"),
                    "of a memory_budget of");
    assert_ok(poold_release_all(user.client, NULL, NULL));

    wire_call(wire, "channel_close", wire_call(wire, "channel_open", channel));
    int64_t bytes = value_int(report(daemon, "stats", NULL), "daemon.channel_bytes");
    assert_true(bytes > 0);
    AWAIT(kernel_total(daemon) + bytes <= BUDGET);
    assert_int_equal(take_all(user), (BUDGET - bytes) / BIG - 4);
    wire_call(wire, "purge", channel);
    assert_int_equal(take_all(user), (bytes + BIG - 1) / BIG);
    assert_ok(poold_release_all(user.client, NULL, NULL));
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(idle_slots_move_to_the_pool_in_need_but_never_the_floor),
        TEST_BOTH_MODES(held_and_pinned_slots_are_not_given_up),
        TEST_BOTH_MODES(a_waiter_is_served_by_a_release_elsewhere_or_a_larger_budget),
        TEST_BOTH_MODES(every_way_of_growing_draws_on_the_others),
        TEST_BOTH_MODES(a_lowered_budget_is_met_from_idle_slots),
        TEST_BOTH_MODES(a_channel_takes_its_memory_from_the_budget),
        TEST_BOTH_MODES(small_slots_share_the_budget),
        TEST_BOTH_MODES(a_budget_that_is_not_whole_pages_is_not_exceeded),
        TEST_BOTH_MODES(scattered_small_slots_can_be_regrown_within_a_full_budget),
        TEST_BOTH_MODES(two_pools_that_cannot_both_fit_take_turns),
        TEST_BOTH_MODES(two_waiting_batches_do_not_block_each_other),
    };
    return RUN_TESTS(tests, argc, argv);
}
