/* Thread caches keep every promise of the ledger: what is in one can be had, named and reported. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/support/cache_helpers.h"
#include "tests/support/channel_fixture.h"

#define SLOTS 8

static void a_hot_thread_gets_a_cache_and_makes_no_barrier(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    cache_await_first_sweep(user);
    uint64_t acquires = cache_fill(user, 3);
    poold_slot slots[3];
    for (int round = 0; round < 1000; round++, acquires += 3) {
        assert_ok(poold_acquire_many(user.pool, slots, 3, 0));
        assert_true(slots[0].data != slots[1].data && slots[1].data != slots[2].data);
        assert_ok(poold_release_many(user.client, slots, 3));
    }
    assert_int_equal(cache_barriers(user), 0);
    json_t *stats = report_pool(daemon, "frames");
    assert_int_at(stats, "acquires", acquires);
    assert_int_at(stats, "in_use", 0);
    assert_int_at(stats, "peak", 3);
    finish_all_free(daemon, user.client);
}

static void assert_never_caches(struct user user)
{
    for (int i = 0; i < 20000; i++)
        frames_cycle(user);
    assert_int_equal(cache_count(user), 0);
}

static void features_and_the_config_key_turn_caches_off(void **setting)
{
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    cache_fill(user, 2);
    assert_ok(poold_set(user.client, "frames", *setting, strcmp(*setting, "ttl") ? "no" : "1h"));
    assert_int_equal(cache_count(user), 0);
    assert_never_caches(user);
    finish_all_free(daemon, user.client);
}

static void a_direct_client_that_cannot_evict_turns_them_off_while_it_stays(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start_supervised("%s", frames_config("direct", SLOTS, ""));
    struct user user = frames_open(daemon, "hot");
    cache_fill(user, 2);
    struct wire *old = wire_connect(daemon->socket);
    wire_call(old, "hello", value_of("{s:i,s:i,s:b}", "version", 1, "journal", 1, "resumable", 1));
    wire_call(old, "open", value_of("{s:s,s:i}", "pool", "frames", "direct", 1));
    assert_int_equal(cache_count(user), 0);
    daemon_restart(daemon, SIGKILL);
    assert_never_caches(user);
    wire_close(old);
    cache_fill(user, 2);
    finish_all_free(daemon, user.client);
}

static void misuse_in_a_hot_loop_is_reported_with_its_lines(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    const char *acquired = NULL, *released = NULL, *again = NULL;
    poold_slot slot = {0}, next;
    /* A site's first call is a slow one, so the last round is the one that counts. */
    for (int round = 0; round < 2; round++) {
        cache_fill(user, 1);
        acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
        released = SITE(poold_release(user.client, slot.handle), 0);
        again = SITE(poold_acquire(user.pool, &next, 0), 0);
        if (round == 0)
            assert_ok(poold_release(user.client, next.handle));
    }
    const char *stale = SITE(poold_release(user.client, slot.handle), POOLD_E_STALE);
    json_t *event = value_only(report_events(daemon, "stale_release"));
    assert_actor(event, "acquired", "hot", acquired);
    assert_actor(event, "released", "hot", released);
    assert_actor(event, "", "hot", stale);
    assert_actor(event, "holder", "hot", again);
    assert_ok(poold_release(user.client, next.handle));

    cache_fill(user, 1);
    poold_handle handle = frames_cycle(user);
    assert_error(poold_release(user.client, handle), POOLD_E_DOUBLE_RELEASE);
    event = value_only(report_events(daemon, "double_release"));
    assert_contains(value_text(event, "acquired.site"), "frames_fixture.c");
    assert_contains(value_text(event, "released.site"), "frames_fixture.c");
    finish_all_free(daemon, user.client);
}

struct crossing {
    struct user user;
    poold_handle handle;
    int result;
};

static void *release_elsewhere(void *crossing)
{
    struct crossing *it = crossing;
    it->result = poold_release(it->user.client, it->handle);
    return NULL;
}

static int release_on_another_thread(struct user user, poold_handle handle)
{
    struct crossing crossing = {user, handle, 0};
    pthread_t thread;
    require(pthread_create(&thread, NULL, release_elsewhere, &crossing) == 0);
    pthread_join(thread, NULL);
    return crossing.result;
}

static void any_thread_may_release_a_cached_slot_but_only_once(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot"), stranger = frames_open(daemon, "stranger");
    poold_slot slot = cache_take(user);
    assert_error(poold_release(stranger.client, slot.handle), POOLD_E_NOT_OWNER);
    assert_ok(poold_release(user.client, slot.handle));

    slot = cache_take(user);
    assert_ok(release_on_another_thread(user, slot.handle));
    assert_error(poold_release(user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);

    slot = cache_take(user);
    assert_ok(poold_release(user.client, slot.handle));
    assert_error(release_on_another_thread(user, slot.handle), POOLD_E_DOUBLE_RELEASE);
    poold_disconnect(stranger.client);
    finish_all_free(daemon, user.client);
}

static void a_cached_slot_can_be_sent(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, SLOTS, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    cache_await_first_sweep(sender.user);
    poold_slot slot = cache_take(sender.user);
    number_write(&slot, 5);
    assert_ok(poold_send_slot(sender.channel, &slot, 0));
    assert_int_equal(cache_barriers(sender.user), 0);
    assert_error(poold_release(sender.user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
    endpoint_expect_run(&receiver, 5, 1);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void fill_hold_one_and_linger(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "hot");
    poold_slot slot;
    int line = 0;
    for (int round = 0; round < 2; round++) {
        cache_fill(user, SLOTS);
        assert_ok((line = __LINE__, poold_acquire(user.pool, &slot, 0)));
        if (round == 0)
            assert_ok(poold_release(user.client, slot.handle));
    }
    child_post(parent, (uint64_t)line);
    child_linger();
}

static void a_stopped_threads_idle_slots_are_had_at_once_and_a_leak_has_its_line(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user other = frames_open(daemon, "other");
    struct child *hot = child_start(fill_hold_one_and_linger, daemon);
    const char *site = site_text(__FILE__, (int)child_take(hot));
    poold_slot slots[SLOTS];
    child_pause(hot);
    child_pause(daemon->program->child);
    for (size_t i = 0; i < SLOTS - 1; i++)
        assert_ok(poold_try_acquire(other.pool, &slots[i]));
    assert_error(poold_try_acquire(other.pool, &slots[SLOTS - 1]), POOLD_E_EXHAUSTED);
    assert_ok(poold_release_many(other.client, slots, SLOTS - 1));
    child_resume(daemon->program->child);
    child_kill(hot);
    AWAIT(report_count(daemon, "leak") == 1);
    assert_actor(value_only(report_events(daemon, "leak")), "", "hot", site);
    finish_all_free(daemon, other.client);
}

static void a_killed_clients_caches_are_emptied_and_freed(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start_supervised("%s", frames_config("direct", SLOTS, ""));
    struct user other = frames_open(daemon, "other");
    /* There are more clients than caches. */
    for (int64_t count = 1; count <= 70; count++) {
        struct child *hot = child_start(fill_hold_one_and_linger, daemon);
        child_take(hot);
        if (count == 1)
            daemon_restart(daemon, SIGKILL);
        child_kill(hot);
        AWAIT(report_count(daemon, "leak") == count);
    }
    assert_frames_drain(daemon, SLOTS);
    finish_all_free(daemon, other.client);
}

static void idle_cached_slots_raise_neither_the_peak_nor_the_size(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "max_slots = 64");
    struct user user = frames_open(daemon, "hot"), other = frames_open(daemon, "other");
    struct session plain = frames_session(daemon, "plain");
    poold_slot slots[4];
    cache_fill(user, 2);
    assert_ok(poold_acquire_many(other.pool, slots, 2, 0));
    assert_ok(poold_release_many(other.client, slots, 2));
    assert_int_equal(frames_stat(daemon, "peak"), 2);
    cache_fill(user, 4);
    wire_call(plain.wire, "release", handle_named(session_take(plain)));
    assert_int_equal(frames_stat(daemon, "slots"), 4);
    wire_close(plain.wire);
    poold_disconnect(other.client);
    finish_all_free(daemon, user.client);
}

static void a_cached_slots_age_counts_from_its_acquire(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    poold_slot old = cache_take(user);
    assert_ok(poold_release(user.client, old.handle));
    uint32_t opened = cache_tick(user);
    AWAIT(cache_tick(user) - opened >= 5);
    int64_t before = now_ms();
    poold_slot slot = cache_take(user);
    AWAIT(cache_tick(user) - opened >= 8);
    int64_t age = value_int(report_inspect(daemon, slot.handle), "age_ms");
    /* The daemon may have been late with the tick that the acquire saw. */
    assert_in_range(age, 100, now_ms() - before + 300);
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

#define RACERS 3

struct race {
    struct user user;
    _Atomic bool is_over;
    _Atomic poold_handle passed; /* a held slot, for whichever thread takes it */
    _Atomic uint64_t acquires;
};

/* Each holder writes its handle into its slots, and must find it there still. */
static void *race_for_slots(void *argument)
{
    struct race *race = argument;
    poold_slot slots[3];
    uint64_t acquires = 0;
    for (uint64_t round = 1; !race->is_over; round++, acquires += 3) {
        assert_ok(poold_acquire_many(race->user.pool, slots, 2, AWAIT_MS));
        assert_ok(poold_acquire(race->user.pool, &slots[2], AWAIT_MS));
        for (int i = 0; i < 3; i++)
            *(volatile poold_handle *)slots[i].data = slots[i].handle;
        for (int i = 0; i < 3; i++)
            assert_true(*(volatile poold_handle *)slots[i].data == slots[i].handle);
        if (round % 5000 == 0)
            slots[0].handle = atomic_exchange(&race->passed, slots[0].handle);
        if (slots[0].handle)
            assert_ok(poold_release(race->user.client, slots[0].handle));
        assert_ok(poold_release_many(race->user.client, slots + 1, 2));
    }
    race->acquires += acquires;
    return NULL;
}

static void evictions_race_with_hot_threads_and_nothing_is_lost(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 3 * RACERS + 1, "");
    struct race race = {.user = frames_open(daemon, "hot")};
    pthread_t threads[RACERS];
    cache_fill(race.user, 1);
    int64_t before = frames_stat(daemon, "acquires");
    for (int i = 0; i < RACERS; i++)
        require(pthread_create(&threads[i], NULL, race_for_slots, &race) == 0);
    AWAIT((assert_ledgers_sound(daemon), cache_barriers(race.user) >= 40));
    race.is_over = true;
    for (int i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
    if (race.passed)
        assert_ok(poold_release(race.user.client, race.passed));
    assert_int_equal(frames_stat(daemon, "acquires"), before + (int64_t)race.acquires);
    finish_all_free(daemon, race.user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_hot_thread_gets_a_cache_and_makes_no_barrier),
        TEST_WITH(features_and_the_config_key_turn_caches_off, "thread_caches"),
        TEST_WITH(features_and_the_config_key_turn_caches_off, "ttl"),
        TEST(a_direct_client_that_cannot_evict_turns_them_off_while_it_stays),
        TEST(misuse_in_a_hot_loop_is_reported_with_its_lines),
        TEST(any_thread_may_release_a_cached_slot_but_only_once),
        TEST_WITH(a_cached_slot_can_be_sent, "direct"),
        TEST(a_stopped_threads_idle_slots_are_had_at_once_and_a_leak_has_its_line),
        TEST(a_killed_clients_caches_are_emptied_and_freed),
        TEST(idle_cached_slots_raise_neither_the_peak_nor_the_size),
        TEST(a_cached_slots_age_counts_from_its_acquire),
        TEST(evictions_race_with_hot_threads_and_nothing_is_lost),
    };
    return RUN_TESTS(tests, argc, argv);
}
