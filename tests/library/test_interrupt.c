/* Tests ending a wait from outside: by an interrupt, by pthread_cancel() or by the wait callback.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"
#include "tests/support/procfs.h"

#define TEST_CALL(function, call) \
    TEST_WITH(function, "direct " call), TEST_WITH(function, "brokered " call)
#define TEST_EVERY_WAIT(function)                                                                 \
    TEST_CALL(function, "acquire"), TEST_CALL(function, "assembly"), TEST_CALL(function, "send"), \
        TEST_CALL(function, "recv")

#define SLOTS 2

/* One client, for which the call that the route names has to wait. */
struct scene {
    const char *route;
    struct channel_fixture fixture;
    struct user user;
    poold_channel *out, *in;
    poold_slot held[SLOTS];
    size_t held_count;
};

struct worker {
    struct scene *scene;
    pthread_t thread;
    _Atomic pid_t id;
    int error;
};

static bool is(const struct scene *scene, const char *word)
{
    return strstr(scene->route, word);
}

static struct scene scene_start(const char *route)
{
    struct scene scene = {.route = route};
    /* The quota has room for two waiters, so a wait that is not settled shows. */
    scene.fixture = channel_fixture_start(route, SLOTS, "per_client_max = 4\n");
    scene.user = frames_open(scene.fixture.daemon, "user");
    poold_client *client = scene.user.client;
    assert_ok(poold_channel_open_with(client, "line", POOLD_SEND, CHANNEL_OPTIONS(.depth = 1),
                                      &scene.out));
    assert_ok(poold_channel_open_with(
        client, "line", POOLD_RECV, CHANNEL_OPTIONS(.spin_us = is(&scene, "spin") ? INT32_MAX : 0),
        &scene.in));
    while (scene.held_count < SLOTS)
        scene.held[scene.held_count++] = frames_take(scene.user, 0);
    if (is(&scene, "send"))
        assert_ok(poold_send_slot(scene.out, &scene.held[--scene.held_count], 0));
    return scene;
}

static void scene_finish(struct scene *scene)
{
    poold_slot slot;
    while (!poold_recv(scene->in, &slot, 0))
        assert_ok(poold_release(scene->user.client, slot.handle));
    assert_ok(poold_release_many(scene->user.client, scene->held, scene->held_count));
    AWAIT(frames_stat(scene->fixture.daemon, "waiters") == 0);
    assert_frames_drain(scene->fixture.daemon, SLOTS); /* while the client is still there */
    poold_disconnect(scene->user.client);
    channel_fixture_finish(scene->fixture);
}

/* Makes the scene's call, and gives back what that takes. */
static int call(struct scene *scene, int timeout_ms)
{
    poold_slot slot;
    poold_source source = {.pool = scene->user.pool};
    poold_client *client = scene->user.client;
    int error = 0;
    if (is(scene, "send")) {
        error = poold_send_slot(scene->out, &scene->held[0], timeout_ms);
        if (!error)
            scene->held_count--;
        return error;
    }
    if (is(scene, "drain"))
        return poold_destroy(client, "frames", timeout_ms);
    if (is(scene, "request")) {
        poold_request *request = poold_request_new("destroy");
        poold_request_set_text(request, "pool", "frames");
        poold_request_set_bool(request, "drain", true);
        poold_request_set_int(request, "timeout_ms", timeout_ms);
        return poold_request_run(client, request, timeout_ms, NULL);
    }
    if (is(scene, "recv"))
        error = poold_recv(scene->in, &slot, timeout_ms);
    else if (is(scene, "assembly"))
        error =
            poold_acquire_assembly(client, &source, 1, &slot, OPTIONS(.timeout_ms = timeout_ms));
    else
        error = poold_acquire(scene->user.pool, &slot, timeout_ms);
    return error ? error : poold_release(client, slot.handle);
}

/* Lets the call succeed once. */
static void make_way(struct scene *scene)
{
    poold_slot slot;
    if (is(scene, "send"))
        assert_ok(poold_recv(scene->in, &slot, 0));
    else
        slot = scene->held[--scene->held_count];
    if (is(scene, "recv"))
        assert_ok(poold_send_slot(scene->out, &slot, 0));
    else
        assert_ok(poold_release(scene->user.client, slot.handle));
}

static void set_interrupted(const struct scene *scene, bool on)
{
    poold_channel *channel = is(scene, "send") ? scene->out : is(scene, "recv") ? scene->in : NULL;
    if (channel)
        assert_ok(on ? poold_channel_interrupt(channel) : poold_channel_resume(channel));
    else
        assert_ok((on ? poold_pool_interrupt : poold_pool_resume)(scene->user.pool));
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    worker->id = gettid();
    worker->error = call(worker->scene, -1);
    return NULL;
}

static void worker_start(struct worker *worker, struct scene *scene)
{
    *worker = (struct worker){.scene = scene};
    assert_int_equal(pthread_create(&worker->thread, NULL, work, worker), 0);
}

/* A waiting thread wakes now and then, which one that is only starting does not. */
static void worker_start_waiting(struct worker *worker, struct scene *scene)
{
    worker_start(worker, scene);
    AWAIT(worker->id && procfs_status(worker->id, "voluntary_ctxt_switches") > 2);
}

static void *worker_join(struct worker *worker)
{
    void *result = NULL;
    AWAIT(pthread_tryjoin_np(worker->thread, &result) == 0);
    return result;
}

static void worker_expect(struct worker *worker, int error)
{
    assert_null(worker_join(worker));
    assert_int_equal(worker->error, error);
}

static void an_interrupt_ends_the_waits_even_if_it_is_undone_at_once(void **route)
{
    struct scene scene = scene_start(*route);
    struct worker reader, sleeper; /* of two that wait for the daemon, one reads for both */
    worker_start_waiting(&reader, &scene);
    worker_start_waiting(&sleeper, &scene);
    set_interrupted(&scene, true);
    set_interrupted(&scene, false);
    worker_expect(&reader, POOLD_E_ABORTED);
    worker_expect(&sleeper, POOLD_E_ABORTED);
    make_way(&scene);
    assert_ok(call(&scene, -1));
    scene_finish(&scene);
}

static void an_interrupt_catches_a_wait_that_is_just_starting(void **route)
{
    struct scene scene = scene_start(*route);
    for (int round = 0; round < 50; round++) {
        struct worker worker;
        worker_start(&worker, &scene);
        usleep(round * 4);
        set_interrupted(&scene, true);
        worker_expect(&worker, POOLD_E_ABORTED);
        set_interrupted(&scene, false);
    }
    scene_finish(&scene);
}

static void an_interrupt_needs_no_daemon(void **route)
{
    struct scene scene = scene_start(*route);
    struct worker worker;
    worker_start_waiting(&worker, &scene);
    child_pause(scene.fixture.daemon->program->child);
    set_interrupted(&scene, true);
    worker_expect(&worker, POOLD_E_ABORTED);
    child_resume(scene.fixture.daemon->program->child);
    scene_finish(&scene);
}

static void only_calls_without_a_timeout_work_until_the_resume(void **mode)
{
    struct channel_fixture fixture = channel_fixture_start(*mode, SLOTS, "");
    struct endpoint from = sender_open(fixture, NULL), to = receiver_open(fixture, NULL);
    poold_slot slot;
    for (int round = 0; round < 4; round++) { /* the same lines, so that the fast paths apply */
        bool is_refused = round == 2;
        int expected = is_refused ? POOLD_E_ABORTED : 0;
        for (int twice = 0; twice < 2; twice++) {
            assert_ok((is_refused ? poold_pool_interrupt : poold_pool_resume)(from.user.pool));
            assert_ok((is_refused ? poold_channel_interrupt : poold_channel_resume)(to.channel));
        }
        assert_error(poold_acquire(from.user.pool, &slot, -1), expected);
        if (is_refused)
            assert_ok(poold_acquire(from.user.pool, &slot, 0));
        assert_ok(poold_pool_resume(from.user.pool));
        assert_ok((is_refused ? poold_channel_interrupt : poold_channel_resume)(from.channel));
        assert_error(poold_send(from.channel, slot.handle, 1, -1), expected);
        if (is_refused)
            assert_ok(poold_send_slot(from.channel, &slot, 0));
        assert_error(poold_recv(to.channel, &slot, -1), expected);
        if (is_refused)
            assert_ok(poold_recv(to.channel, &slot, 0));
        endpoint_release(&to, &slot);
        frames_cycle(from.user); /* leaves a hint */
    }
    assert_error(poold_pool_interrupt(NULL), POOLD_E_INVALID);
    assert_error(poold_channel_resume(NULL), POOLD_E_INVALID);
    endpoint_close(&from);
    endpoint_close(&to);
    channel_fixture_finish(fixture);
}

static void a_cancelled_thread_leaves_the_client_sound(void **route)
{
    struct scene scene = scene_start(*route);
    struct worker workers[2];
    size_t count = is(&scene, "drain") || is(&scene, "request") ? 1 : 2;
    for (size_t i = 0; i < count; i++)
        worker_start_waiting(&workers[i], &scene);
    for (size_t i = count; i-- > 0;) {
        assert_int_equal(pthread_cancel(workers[i].thread), 0);
        assert_ptr_equal(worker_join(&workers[i]), PTHREAD_CANCELED);
    }
    char value[32];
    assert_ok(poold_get(scene.user.client, "frames", "slots", value, sizeof value));
    if (count == 2) {
        assert_int_not_equal(call(&scene, 0), POOLD_E_QUOTA);
        make_way(&scene);
        assert_ok(call(&scene, -1));
    }
    scene_finish(&scene);
}

struct doomed {
    const char *socket;
    bool has_finished;
};

/* Assertions belong to the main thread, so this only notes whether it got to its end. */
static void *work_while_cancelled(void *argument)
{
    struct doomed *doomed = argument;
    poold_client *client = NULL;
    poold_pool *pool = NULL;
    poold_channel *out = NULL, *in = NULL;
    poold_pending *pending = NULL;
    poold_slot slot;
    pthread_cancel(pthread_self());
    bool worked =
        !poold_connect(doomed->socket, NULL, &client) && !poold_open(client, "frames", &pool) &&
        !poold_channel_open(client, "line", POOLD_SEND, &out) &&
        !poold_channel_open(client, "line", POOLD_RECV, &in) && poold_channel_fd(in) >= 0 &&
        !poold_acquire(pool, &slot, 0) && !poold_send_slot(out, &slot, 0) &&
        !poold_recv(in, &slot, 0) && !poold_release_after(client, slot.handle, 1) &&
        !poold_pool_interrupt(pool) && !poold_acquire_start(pool, 1, NULL, &pending);
    poold_pending_cancel(pending);
    poold_channel_close(in);
    poold_disconnect(client);
    doomed->has_finished = worked;
    pthread_testcancel();
    return NULL;
}

static void a_call_that_does_not_wait_is_no_cancellation_point(void **mode)
{
    struct channel_fixture fixture = channel_fixture_start(*mode, SLOTS, "");
    struct doomed doomed = {.socket = fixture.daemon->socket};
    struct worker worker = {0};
    assert_int_equal(pthread_create(&worker.thread, NULL, work_while_cancelled, &doomed), 0);
    assert_ptr_equal(worker_join(&worker), PTHREAD_CANCELED);
    assert_true(doomed.has_finished);
    channel_fixture_finish(fixture);
}

struct callback {
    _Atomic int calls;
    _Atomic bool gives_up;
};

static int on_wait(void *context)
{
    struct callback *callback = context;
    callback->calls++;
    return callback->gives_up;
}

static void ignore_signal(int number)
{
    (void)number;
}

static void the_callback_decides_what_ends_a_wait(void **route)
{
    struct scene scene = scene_start(*route);
    struct callback callback = {0};
    struct worker worker;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    assert_ok(poold_on_wait(scene.user.client, on_wait, &callback));
    worker_start(&worker, &scene);
    AWAIT(callback.calls > 0);
    AWAIT(pthread_kill(worker.thread, SIGUSR1) == 0 && callback.calls > 10);
    make_way(&scene);
    worker_expect(&worker, 0);
    callback.gives_up = true;
    if (is(&scene, "recv"))
        assert_error(call(&scene, -1), POOLD_E_INTERRUPTED);
    scene_finish(&scene);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_EVERY_WAIT(an_interrupt_ends_the_waits_even_if_it_is_undone_at_once),
        TEST_EVERY_WAIT(an_interrupt_catches_a_wait_that_is_just_starting),
        TEST_CALL(an_interrupt_needs_no_daemon, "acquire"),
        TEST_BOTH_MODES(only_calls_without_a_timeout_work_until_the_resume),
        TEST_EVERY_WAIT(a_cancelled_thread_leaves_the_client_sound),
        TEST_WITH(a_cancelled_thread_leaves_the_client_sound, "direct drain"),
        TEST_WITH(a_cancelled_thread_leaves_the_client_sound, "direct request"),
        TEST_BOTH_MODES(a_call_that_does_not_wait_is_no_cancellation_point),
        TEST_CALL(the_callback_decides_what_ends_a_wait, "send"),
        TEST_CALL(the_callback_decides_what_ends_a_wait, "recv"),
        TEST_WITH(the_callback_decides_what_ends_a_wait, "direct recv spin"),
    };
    return RUN_TESTS(tests, argc, argv);
}
