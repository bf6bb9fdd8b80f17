/* A thread cache's batch takes one step for all of its slots, and yet each of them keeps its own
 * state, count, age and lines. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/cache_helpers.h"
#include "tests/support/channel_fixture.h"

#define SLOTS 40
#define BATCH 4

/* The thread holds its batch, which it has acquired and released once before. */
struct holding {
    struct user user;
    poold_slot before[BATCH], slots[BATCH];
    const char *acquired_before, *released_before, *acquired;
};

/* This is a call that any thread can make, from one of two lines. */
struct release {
    struct user user;
    const poold_slot *slots;
    size_t count;
    bool is_second;
    int line, result;
};

static void *release_here(void *argument)
{
    struct release *it = argument;
    poold_client *client = it->user.client;
    if (it->is_second)
        it->line = __LINE__, it->result = poold_release_many(client, it->slots, it->count);
    else if (it->count == 1)
        it->line = __LINE__, it->result = poold_release(client, it->slots->handle);
    else
        it->line = __LINE__, it->result = poold_release_many(client, it->slots, it->count);
    return NULL;
}

/* Returns the call's site. */
static const char *release(struct release call, bool is_on_another_thread, int expected)
{
    pthread_t thread;
    if (is_on_another_thread) {
        require(pthread_create(&thread, NULL, release_here, &call) == 0);
        pthread_join(thread, NULL);
    } else {
        release_here(&call);
    }
    assert_error(call.result, expected);
    return site_text(__FILE__, call.line);
}

/* A site's first call is a slow one, so the last round is the one that counts. */
static struct holding hold_batch(struct user user)
{
    struct holding it = {.user = user};
    for (;;) {
        cache_fill_batch(user, it.before, BATCH);
        it.acquired_before = SITE(poold_acquire_many(user.pool, it.before, BATCH, 0), 0);
        it.released_before = SITE(poold_release_many(user.client, it.before, BATCH), 0);
        it.acquired = SITE(poold_acquire_many(user.pool, it.slots, BATCH, 0), 0);
        if (cache_batch_held(user) == BATCH)
            return it;
        release((struct release){user, it.slots, .count = 1}, false, 0);
        release((struct release){user, it.slots + 1, .count = 2}, false, 0);
        release((struct release){user, it.slots + 3, 1, .is_second = true}, false, 0);
    }
}

static struct user open_when_swept(const struct daemon *daemon)
{
    struct user user = frames_open(daemon, "hot");
    cache_await_first_sweep(user);
    return user;
}

static void assert_distinct(const poold_slot *slots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            assert_ptr_not_equal(slots[i].data, slots[j].data);
}

static void a_batch_makes_no_barrier_and_keeps_every_count(void **size)
{
    size_t count = strtoul(*size, NULL, 10);
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = open_when_swept(daemon);
    poold_slot slots[SLOTS], resolved;
    uint64_t acquires = 0;
    for (size_t held = 0; held <= count; held += count) {
        uint64_t barriers = cache_barriers(user);
        for (int round = 0; round < 1000; round++) {
            if (round < 2) /* the first call from each line below may end it */
                acquires += cache_fill_batch(user, slots, count);
            memset(slots, 0xff, sizeof slots);
            assert_ok(poold_acquire_many(user.pool, slots, count, 0));
            acquires += count;
            assert_true(!round || cache_batch_held(user) == count);
            if (round == 999 && held)
                break;
            assert_ok(poold_release_many(user.client, slots, count));
        }
        assert_int_equal(cache_barriers(user), barriers);
        json_t *stats = report_pool(daemon, "frames");
        assert_int_at(stats, "acquires", acquires);
        assert_int_at(stats, "in_use", held);
        assert_int_at(stats, "peak", count);
        assert_ledgers_sound(daemon);
    }
    assert_distinct(slots, count);
    for (size_t i = 0; i < count; i++) {
        assert_ok(poold_resolve(user.client, slots[i].handle, &resolved));
        assert_memory_equal(&slots[i], &resolved, sizeof resolved);
    }
    assert_true(slots[count].handle == UINT64_MAX);
    assert_ok(poold_release_many(user.client, slots, count));
    finish_all_free(daemon, user.client);
}

/* Requires that there are such events, all with these lines, and returns the first. */
static json_t *assert_events(const struct daemon *daemon, const char *kind, const char *acquired,
                             const char *released, const char *culprit)
{
    json_t *events = report_events(daemon, kind);
    assert_true(json_array_size(events) > 0);
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        assert_actor(event, "acquired", "hot", acquired);
        assert_actor(event, "released", "hot", released);
        assert_actor(event, "", "hot", culprit);
    }
    return json_array_get(events, 0);
}

/* The second release is of the whole batch, and must give back whatever the first has left. */
static void its_slots_can_be_released_in_any_way_but_only_once(void **how)
{
    size_t count = strcmp(*how, "one") == 0 ? 1 : strcmp(*how, "a part") == 0 ? BATCH - 1 : BATCH;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    for (size_t elsewhere = 0; elsewhere < 3; elsewhere++) { /* neither, the first, the second */
        struct holding it = hold_batch(user);
        poold_slot first[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            first[i] = it.slots[i && strcmp(*how, "reordered") == 0 ? BATCH - i : i];
        const char *released =
            release((struct release){user, first, .count = count}, elsewhere == 1, 0);
        const char *again = release((struct release){user, it.slots, BATCH, .is_second = true},
                                    elsewhere == 2, POOLD_E_DOUBLE_RELEASE);
        assert_int_equal(report_count(daemon, "double_release"), (elsewhere + 1) * count);
        assert_events(daemon, "double_release", it.acquired, released, again);
        assert_int_equal(frames_stat(daemon, "in_use"), 0);
    }
    assert_int_equal(frames_stat(daemon, "peak"), BATCH);
    finish_all_free(daemon, user.client);
}

static void a_stale_handle_is_refused_wherever_it_stands(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    for (size_t round = 0; round < 2 * BATCH; round++) {
        struct holding it = hold_batch(user);
        size_t at = round % BATCH;
        poold_handle held = it.slots[at].handle;
        assert_ptr_equal(it.before[at].data, it.slots[at].data);
        it.slots[at] = it.before[at];
        const char *stale = release((struct release){user, it.slots, .count = BATCH},
                                    round >= BATCH, POOLD_E_STALE);
        json_t *event =
            assert_events(daemon, "stale_release", it.acquired_before, it.released_before, stale);
        assert_actor(event, "holder", "hot", it.acquired);
        assert_int_equal(report_count(daemon, "stale_release"), round + 1);
        assert_int_equal(frames_stat(daemon, "in_use"), 1);
        assert_ok(poold_release(user.client, held));
    }
    finish_all_free(daemon, user.client);
}

/* Until the batch has taken each step once, some of a slot's lines are still in its own cell. */
static void a_new_batch_has_the_lines_from_before_it_formed(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = open_when_swept(daemon);
    poold_slot before[BATCH], slots[BATCH];
    const char *acquired = NULL, *released = NULL, *again = NULL;
    for (int64_t deadline = now_ms() + AWAIT_MS; !cache_batch_held(user);) {
        if (again)
            assert_ok(poold_release_many(user.client, slots, BATCH));
        for (; !cache_batch_idle(user); assert_true(now_ms() < deadline)) {
            acquired = SITE(poold_acquire_many(user.pool, before, BATCH, 0), 0);
            released = SITE(poold_release_many(user.client, before, BATCH), 0);
        }
        again = SITE(poold_acquire_many(user.pool, slots, BATCH, 0), 0);
    }
    const char *stale = SITE(poold_release_many(user.client, before, BATCH), POOLD_E_STALE);
    json_t *event = assert_events(daemon, "stale_release", acquired, released, stale);
    assert_actor(event, "holder", "hot", again);
    assert_ok(poold_release_many(user.client, slots, BATCH));
    finish_all_free(daemon, user.client);
}

static void use_the_parents_batch(struct child *parent, void *holding)
{
    (void)parent;
    struct holding *it = holding;
    release((struct release){it->user, it->slots, .count = BATCH}, false, POOLD_E_FORKED);
}

static void neither_a_stranger_nor_a_forked_child_can_release_it(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user stranger = frames_open(daemon, "stranger");
    struct holding it = hold_batch(frames_open(daemon, "hot"));
    child_join(child_start(use_the_parents_batch, &it));
    release((struct release){stranger, it.slots, .count = BATCH}, false, POOLD_E_NOT_OWNER);
    assert_int_equal(frames_stat(daemon, "in_use"), BATCH);
    release((struct release){it.user, it.slots, .count = BATCH}, false, 0);
    poold_disconnect(stranger.client);
    finish_all_free(daemon, it.user.client);
}

static void its_slots_can_be_sent(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, SLOTS, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    struct holding it = hold_batch(sender.user);
    for (size_t i = 0; i < BATCH; i++)
        number_write(&it.slots[i], i);
    assert_ok(poold_send_many(sender.channel, it.slots, BATCH, 0, NULL));
    release((struct release){it.user, it.slots, .count = BATCH}, false, POOLD_E_DOUBLE_RELEASE);
    endpoint_expect_run(&receiver, 0, BATCH);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void another_size_gets_the_same_slots_and_then_a_batch_of_its_own(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = frames_open(daemon, "hot");
    poold_slot slots[2 * BATCH];
    uint64_t acquires = 0;
    for (size_t count = 1; count <= BATCH + 1; count++) {
        acquires += cache_fill_batch(user, slots, BATCH);
        acquires += cache_fill_batch(user, slots, count);
        assert_distinct(slots, count);
        assert_int_equal(frames_stat(daemon, "peak"), count > BATCH ? count : BATCH);
    }
    assert_int_equal(frames_stat(daemon, "acquires"), acquires);

    cache_fill_batch(user, slots, BATCH);
    for (size_t i = 0; i < 2; i++)
        assert_ok(poold_acquire_many(user.pool, slots + i * BATCH, BATCH, 0));
    assert_distinct(slots, COUNT_OF(slots));
    assert_ok(poold_release_many(user.client, slots, COUNT_OF(slots)));
    finish_all_free(daemon, user.client);
}

/* The batch takes its slots out of the cache's list, and must leave the others there. */
static void it_shares_its_cache_with_single_slots(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = open_when_swept(daemon);
    poold_slot slots[BATCH + 2];
    uint64_t acquires = 0;
    for (int round = 0; round < 100; round++, acquires += COUNT_OF(slots)) {
        if (round < 2) { /* the first call from each line below may end it */
            acquires += cache_fill(user, COUNT_OF(slots));
            acquires += cache_fill_batch(user, slots, BATCH);
        }
        assert_ok(poold_acquire(user.pool, &slots[BATCH], 0));
        assert_ok(poold_acquire_many(user.pool, slots, BATCH, 0));
        assert_ok(poold_acquire(user.pool, &slots[BATCH + 1], 0));
        assert_distinct(slots, COUNT_OF(slots));
        assert_true(!round || (cache_batch_held(user) && cache_count(user) == COUNT_OF(slots)));
        assert_ok(poold_release_many(user.client, slots + BATCH, 2));
        assert_ok(poold_release_many(user.client, slots, BATCH));
    }
    assert_int_equal(frames_stat(daemon, "acquires"), acquires);
    assert_int_equal(frames_stat(daemon, "peak"), COUNT_OF(slots));
    finish_all_free(daemon, user.client);
}

static void fill_and_linger(struct child *parent, void *daemon)
{
    poold_slot slots[BATCH];
    cache_fill_batch(open_when_swept(daemon), slots, BATCH);
    child_post(parent, 0);
    child_linger();
}

static void a_stopped_threads_idle_batch_is_had_at_once(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", BATCH, "");
    struct user other = frames_open(daemon, "other");
    struct child *hot = child_start(fill_and_linger, daemon);
    poold_slot slots[BATCH];
    child_take(hot);
    child_pause(hot);
    child_pause(daemon->program->child);
    assert_int_equal(cache_count(other), BATCH);
    for (size_t i = 0; i < BATCH; i++)
        assert_ok(poold_try_acquire(other.pool, &slots[i]));
    child_resume(daemon->program->child);
    child_kill(hot);
    AWAIT(frames_stat(daemon, "clients") == 1);
    assert_ok(poold_release_many(other.client, slots, BATCH));
    assert_int_equal(report_count(daemon, "leak"), 0);
    finish_all_free(daemon, other.client);
}

static void hold_and_linger(struct child *parent, void *daemon)
{
    struct holding it = hold_batch(open_when_swept(daemon));
    child_post(parent, strtoul(strrchr(it.acquired, ':') + 1, NULL, 10));
    child_linger();
}

static void a_killed_threads_held_batch_leaks_with_its_line(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct child *hot = child_start(hold_and_linger, daemon);
    const char *site = site_text(__FILE__, (int)child_take(hot));
    child_kill(hot);
    AWAIT(report_count(daemon, "leak") == BATCH);
    assert_actor(value_only(report_events(daemon, "leak")), "", "hot", site);
    assert_frames_drain(daemon, SLOTS);
    daemon_stop(daemon);
}

static void its_age_counts_from_its_acquire(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", SLOTS, "");
    struct user user = open_when_swept(daemon);
    struct holding it = hold_batch(user);
    release((struct release){user, it.slots, .count = BATCH}, false, 0);
    uint32_t formed = cache_tick(user);
    AWAIT(cache_tick(user) - formed >= 5);
    int64_t before = now_ms();
    assert_int_equal(cache_batch_idle(user), BATCH);
    it = hold_batch(user);
    uint32_t acquired = cache_tick(user);
    AWAIT(cache_tick(user) - acquired >= 3);
    for (size_t i = 0; i < BATCH; i++) {
        int64_t age = value_int(report_inspect(daemon, it.slots[i].handle), "age_ms");
        /* The daemon may have been late with the tick that the acquire saw. */
        assert_in_range(age, 100, now_ms() - before + 300);
    }
    assert_ok(poold_release_many(user.client, it.slots, BATCH));
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH(a_batch_makes_no_barrier_and_keeps_every_count, "1"),
        TEST_WITH(a_batch_makes_no_barrier_and_keeps_every_count, "11"),
        TEST_WITH(a_batch_makes_no_barrier_and_keeps_every_count, "32"),
        TEST_WITH(its_slots_can_be_released_in_any_way_but_only_once, "whole"),
        TEST_WITH(its_slots_can_be_released_in_any_way_but_only_once, "one"),
        TEST_WITH(its_slots_can_be_released_in_any_way_but_only_once, "a part"),
        TEST_WITH(its_slots_can_be_released_in_any_way_but_only_once, "reordered"),
        TEST(a_stale_handle_is_refused_wherever_it_stands),
        TEST(a_new_batch_has_the_lines_from_before_it_formed),
        TEST(neither_a_stranger_nor_a_forked_child_can_release_it),
        TEST_WITH(its_slots_can_be_sent, "direct"),
        TEST(another_size_gets_the_same_slots_and_then_a_batch_of_its_own),
        TEST(it_shares_its_cache_with_single_slots),
        TEST(a_stopped_threads_idle_batch_is_had_at_once),
        TEST(a_killed_threads_held_batch_leaks_with_its_line),
        TEST(its_age_counts_from_its_acquire),
    };
    return RUN_TESTS(tests, argc, argv);
}
