/* Tests pending acquires, with which a client waits for slots inside its own epoll loop. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proto/wire/limits.h"
#include "tests/support/pool_helpers.h"

static poold_pending *start(struct user user, size_t count, const poold_acquire_options *options)
{
    poold_pending *pending = NULL;
    assert_ok(poold_acquire_start(user.pool, count, options, &pending));
    return pending;
}

static void watch(int loop, poold_pending *pending, uint32_t number, uint32_t flags)
{
    struct epoll_event event = {.events = EPOLLIN | flags, .data.u32 = number};
    require(epoll_ctl(loop, EPOLL_CTL_ADD, poold_pending_fd(pending), &event) == 0);
}

static uint32_t next_ready(int loop)
{
    struct epoll_event event;
    int ready;
    while ((ready = epoll_wait(loop, &event, 1, AWAIT_MS)) < 0 && errno == EINTR)
        continue;
    assert_int_equal(ready, 1);
    return event.data.u32;
}

static int finish(poold_pending *pending, poold_slot *out)
{
    int error;
    do
        await_readable(poold_pending_fd(pending));
    while ((error = poold_pending_finish(pending, out)) == POOLD_E_PENDING);
    return error;
}

static void the_descriptor_is_quiet_until_the_grant(void **state)
{
    struct daemon *daemon = frames_start(*state, 3, "");
    struct child *holder = frames_holder(daemon, "holder", 2);
    struct user user = frames_open(daemon, "user");
    poold_slot slots[2];
    poold_pending *pending = start(user, 2, NULL);
    AWAIT(frames_stat(daemon, "waiters") == 1);
    assert_error(poold_pending_finish(pending, slots), POOLD_E_PENDING);
    assert_false(is_readable(poold_pending_fd(pending)));
    frames_holder_finish(holder);
    assert_ok(finish(pending, slots));
    assert_ok(poold_release_many(user.client, slots, 2));
    finish_all_free(daemon, user.client);
}

static void serve_several(const char *mode, uint32_t flags)
{
    enum {
        WAITS = LIMIT_WAITS
    };
    struct daemon *daemon = frames_start(mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    poold_pending *pending[WAITS];
    int loop = epoll_create1(EPOLL_CLOEXEC);
    for (uint32_t i = 0; i < WAITS; i++)
        watch(loop, pending[i] = start(user, 1, NULL), i, flags);
    for (uint32_t served = 0; served < WAITS; served++) {
        assert_ok(poold_release(user.client, slot.handle));
        uint32_t ready;
        int error;
        do
            ready = next_ready(loop);
        while ((error = poold_pending_finish(pending[ready], &slot)) == POOLD_E_PENDING);
        assert_ok(error);
        assert_int_equal(ready, served);
    }
    close(loop);
    finish_all_free(daemon, user.client);
}

static void several_are_served_in_order(void **state)
{
    serve_several(*state, 0);
}

static void an_edge_triggered_loop_misses_none(void **state)
{
    serve_several(*state, EPOLLET);
}

static void an_epoll_takes_every_descriptor_that_a_client_may_have(void **state)
{
    enum {
        DESCRIPTORS = 500
    };
    struct rlimit files;
    require(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    require(setrlimit(RLIMIT_NOFILE, &files) == 0);
    struct daemon *daemon = frames_start(*state, DESCRIPTORS, "");
    struct user user = frames_open(daemon, "user");
    poold_pending *pending[DESCRIPTORS], *refused;
    poold_channel *channel;
    int loop = epoll_create1(EPOLL_CLOEXEC);
    assert_ok(poold_channel_open(user.client, "line", POOLD_RECV, &channel));
    for (uint32_t i = 0; i < DESCRIPTORS; i++) {
        watch(loop, pending[i] = start(user, 1, NULL), i, 0);
        if (i % 100 == 0) /* so that replies do not pile up */
            assert_ok(poold_request_run(user.client, poold_request_new("ping"), 0, NULL));
    }
    assert_error(poold_acquire_start(user.pool, 1, NULL, &refused), POOLD_E_LIMIT);
    assert_error(poold_channel_fd(channel), POOLD_E_LIMIT);
    poold_pending_cancel(pending[0]);
    struct epoll_event event = {.events = EPOLLIN};
    assert_int_equal(epoll_ctl(loop, EPOLL_CTL_ADD, poold_channel_fd(channel), &event), 0);
    for (uint32_t i = 1; i < DESCRIPTORS; i++)
        poold_pending_cancel(pending[i]);
    close(loop);
    finish_all_free(daemon, user.client);
}

struct background_requests {
    poold_client *client;
    atomic_bool stop;
    atomic_int failures;
};

static void *background_requests(void *context)
{
    struct background_requests *shared = context;
    while (!shared->stop)
        shared->failures +=
            poold_request_run(shared->client, poold_request_new("ping"), 0, NULL) < 0;
    return NULL;
}

static void other_threads_may_read_the_reply(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    struct background_requests shared = {.client = user.client};
    pthread_t threads[2];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        require(pthread_create(&threads[i], NULL, background_requests, &shared) == 0);
    poold_slot slot = frames_take(user, 'a');
    int error = 0;
    for (int round = 0; round < 200 && !error; round++) {
        poold_pending *cancelled = start(user, 1, NULL), *pending = start(user, 1, NULL);
        error = poold_release(user.client, slot.handle);
        poold_pending_cancel(cancelled);
        error |= finish(pending, &slot);
    }
    shared.stop = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_ok(error);
    assert_int_equal(shared.failures, 0);
    finish_all_free(daemon, user.client);
}

static void a_pending_acquire_times_out(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    int64_t before = now_ms();
    assert_error(finish(start(user, 1, OPTIONS(.timeout_ms = BRIEF_MS)), &slot), POOLD_E_EXHAUSTED);
    assert_true(now_ms() - before >= BRIEF_MS);
    assert_error(finish(start(user, 1, OPTIONS(.timeout_ms = 0)), &slot), POOLD_E_EXHAUSTED);
    assert_error(finish(start(user, 2, NULL), &slot), POOLD_E_EXHAUSTED);
    assert_int_equal(frames_stat(daemon, "waiters"), 0);
    finish_all_free(daemon, user.client);
}

static void cancelling_leaks_nothing(void **state)
{
    struct daemon *daemon = frames_start(*state, 2, "per_client_max = 2");
    struct child *holder = frames_holder(daemon, "holder", 2);
    struct user user = frames_open(daemon, "user");
    poold_pending *pending = start(user, 2, NULL);
    AWAIT(frames_stat(daemon, "waiters") == 1);
    poold_pending_cancel(pending);
    assert_int_equal(frames_stat(daemon, "waiters"), 0);
    frames_holder_finish(holder);

    pending = start(user, 2, NULL);
    AWAIT(frames_stat(daemon, "in_use") == 2);
    poold_pending_cancel(pending);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    for (int round = 0; round < 300; round++)
        poold_pending_cancel(start(user, 2, NULL));
    poold_pending_cancel(NULL);
    poold_slot slots[2];
    assert_ok(poold_acquire_many(user.pool, slots, 2, 0));
    assert_int_equal(report_count(daemon, "leak"), 0);
    finish_all_free(daemon, user.client);
}

static void cancel_gives_back_only_its_own_grant(void **state)
{
    struct daemon *daemon = frames_start(*state, 3, "");
    struct user user = frames_open(daemon, "user");
    poold_pending *first = start(user, 1, NULL), *second = start(user, 1, NULL);
    poold_slot slots[2];
    AWAIT(frames_stat(daemon, "in_use") == 2);
    slots[0] = frames_take(user, 'a');
    poold_pending_cancel(first);
    assert_int_equal(frames_stat(daemon, "in_use"), 2);
    assert_ok(finish(second, &slots[1]));
    assert_ok(poold_release_many(user.client, slots, 2));
    finish_all_free(daemon, user.client);
}

static void cancel_gives_back_a_grant_that_expired(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_pending *pending = start(user, 1, OPTIONS(.ttl_ms = 1));
    AWAIT(frames_count_state(daemon, "revoked") == 1);
    poold_pending_cancel(pending);
    assert_int_equal(frames_stat(daemon, "in_use"), 0);
    finish_all_free(daemon, user.client);
}

static void release_all_spares_an_uncollected_grant(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    poold_pending *pending = start(user, 1, NULL);
    assert_ok(poold_release(user.client, slot.handle));
    await_readable(poold_pending_fd(pending));
    assert_error(poold_release_all(user.client, NULL, NULL), POOLD_E_BUSY);
    assert_ok(finish(pending, &slot));
    assert_ok(poold_release(user.client, slot.handle));
    assert_ok(poold_release_all(user.client, NULL, NULL));
    finish_all_free(daemon, user.client);
}

static void the_daemons_death_ends_every_wait(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    poold_pending *pending[] = {start(user, 1, NULL), start(user, 1, NULL), start(user, 1, NULL)};
    AWAIT(frames_stat(daemon, "waiters") == 3);
    child_kill(daemon->program->child);
    assert_error(finish(pending[0], &slot), POOLD_E_DISCONNECTED);
    assert_error(finish(pending[1], &slot), POOLD_E_DISCONNECTED);
    poold_pending_cancel(pending[2]);
    int error = poold_acquire_start(user.pool, 1, NULL, pending);
    assert_error(error ? error : finish(pending[0], &slot), POOLD_E_DISCONNECTED);
    poold_disconnect(user.client);
}

static void a_direct_pools_slot_does_not_wait_for_a_stopped_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "per_client_max = 2\n");
    struct user user = frames_open(daemon, "user");
    poold_slot slot = frames_take(user, 'a');
    poold_pending *pending = start(user, 1, NULL);
    int error = 0;
    AWAIT(frames_stat(daemon, "waiters") == 1);
    child_pause(daemon->program->child);
    assert_ok(poold_release(user.client, slot.handle));
    AWAIT((error = poold_pending_finish(pending, &slot)) != POOLD_E_PENDING);
    assert_ok(error);
    child_resume(daemon->program->child);
    AWAIT(frames_stat(daemon, "waiters") == 0);
    assert_ok(poold_release(user.client, slot.handle));
    finish_all_free(daemon, user.client);
}

static void a_pool_with_a_pending_acquire_is_not_closed(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct child *holder = frames_holder(daemon, "holder", 1);
    struct user user = frames_open(daemon, "user");
    poold_pending *pending = start(user, 1, NULL);
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    poold_pending_cancel(pending);
    assert_ok(poold_close(user.pool));
    frames_holder_finish(holder);
    finish_all_free(daemon, user.client);
}

static void a_pool_with_an_uncollected_refusal_is_not_closed(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[2];
    poold_pending *pending = start(user, 2, NULL);
    await_readable(poold_pending_fd(pending));
    assert_error(poold_close(user.pool), POOLD_E_BUSY);
    assert_error(finish(pending, slots), POOLD_E_EXHAUSTED);
    assert_ok(poold_close(user.pool));
    finish_all_free(daemon, user.client);
}

static void a_pending_acquire_meets_growth_and_destruction(void **state)
{
    struct daemon *daemon = frames_start(*state, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[2] = {frames_take(user, 'a')};
    poold_pending *pending = start(user, 1, NULL);
    assert_ok(poold_set(user.client, "frames", "max_slots", "2"));
    assert_ok(finish(pending, &slots[1]));

    pending = start(user, 1, NULL);
    AWAIT(frames_stat(daemon, "waiters") == 1);
    struct wire *admin = wire_connect(daemon->socket);
    uint32_t id =
        wire_request(admin, "destroy", value_of("{s:s,s:b}", "pool", "frames", "drain", 1));
    assert_error(finish(pending, &(poold_slot){0}), POOLD_E_NOT_FOUND);
    assert_ok(poold_release_many(user.client, slots, 2));
    wire_result(admin, id);
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(the_descriptor_is_quiet_until_the_grant),
        TEST_BOTH_MODES(several_are_served_in_order),
        TEST_BOTH_MODES(an_edge_triggered_loop_misses_none),
        TEST_BOTH_MODES(an_epoll_takes_every_descriptor_that_a_client_may_have),
        TEST_BOTH_MODES(other_threads_may_read_the_reply),
        TEST_BOTH_MODES(a_pending_acquire_times_out),
        TEST_BOTH_MODES(cancelling_leaks_nothing),
        TEST_BOTH_MODES(cancel_gives_back_only_its_own_grant),
        TEST_BOTH_MODES(cancel_gives_back_a_grant_that_expired),
        TEST_BOTH_MODES(release_all_spares_an_uncollected_grant),
        TEST_BOTH_MODES(the_daemons_death_ends_every_wait),
        TEST(a_direct_pools_slot_does_not_wait_for_a_stopped_daemon),
        TEST_BOTH_MODES(a_pool_with_a_pending_acquire_is_not_closed),
        TEST_BOTH_MODES(a_pool_with_an_uncollected_refusal_is_not_closed),
        TEST_BOTH_MODES(a_pending_acquire_meets_growth_and_destruction),
    };
    return RUN_TESTS(tests, argc, argv);
}
