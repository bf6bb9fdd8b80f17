/* Tests what clients see of a restart of the daemon. */
#include <signal.h>
#include <string.h>

#include "tests/support/crash_injector.h"
#include "tests/support/restart_fixture.h"
#include "tests/support/wire.h"

#define THREADS 3

static void hold_and_linger(struct child *parent, void *daemon)
{
    holder_connect(daemon, "mortal", 2);
    child_post(parent, 0);
    child_linger();
}

static void the_dead_are_reclaimed_whether_they_died_before_or_after(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct child *early = child_start(hold_and_linger, daemon),
                 *late = child_start(hold_and_linger, daemon);
    child_take(early);
    child_take(late);
    daemon_take_down(daemon);
    child_kill(early);
    daemon_bring_back(daemon);

    AWAIT(value_length(report(daemon, "clients", NULL), "clients") == 1);
    json_t *left = value_only(value_array(report(daemon, "clients", NULL), "clients"));
    assert_text_at(left, "state", "detached");
    assert_int_at(left, "pid", late->pid);
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 2);
    assert_text_at(report(daemon, "leaks", NULL), "leaks.0.reason", "died");
    child_kill(late);
    AWAIT(report_count(daemon, "leak") == 4);
    restart_finish(daemon, 0);
}

static void direct_clients_go_on_with_no_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("direct");
    struct holder *source = holder_connect(daemon, "source", 0),
                  *sink = holder_connect(daemon, "sink", 0);
    poold_channel *out = holder_channel(source, "line", POOLD_SEND),
                  *in = holder_channel(sink, "line", POOLD_RECV);
    daemon_take_down(daemon);
    for (int round = 0; round < 1000; round++) {
        poold_slot slot;
        poold_handle ticket = 0;
        assert_ok(poold_acquire(source->frames, &slot, 0));
        *(int *)slot.data = round;
        assert_ok(poold_send(out, slot.handle, sizeof round, 0));
        assert_ok(poold_recv(in, &slot, 0));
        assert_ok(poold_offer_slot(sink->client, &slot, &ticket));
        assert_ok(poold_claim(source->client, ticket, &slot));
        assert_int_equal(*(int *)slot.data, round);
        assert_ok(poold_release(source->client, slot.handle));
    }
    daemon_bring_back(daemon);
    assert_int_equal(report_stat(daemon, "frames", "acquires"), 1000);
    restart_finish(daemon, 0);
}

static void blocked_calls_wait_on(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS),
                  *waiter = holder_connect(daemon, "waiter", 0);
    poold_channel *out = holder_channel(holder, "line", POOLD_SEND),
                  *in = holder_channel(waiter, "line", POOLD_RECV);
    struct blocked *acquirers[] = {blocked_acquire(waiter->frames),
                                   blocked_acquire(waiter->frames)};
    struct blocked *receiver = blocked_receive(in);
    AWAIT(report_stat(daemon, "frames", "waiters"));
    daemon_restart(daemon, SIGKILL);
    daemon_restart(daemon, SIGUSR2);

    assert_false(acquirers[0]->has_returned || acquirers[1]->has_returned ||
                 receiver->has_returned);
    assert_ok(poold_send(out, holder->slots[2].handle, 7, 0));
    assert_ok(blocked_finish(receiver));
    assert_string_equal(receiver->slot.data, "holder");
    assert_ok(poold_release_many(holder->client, holder->slots, 2));
    assert_ok(blocked_finish(acquirers[0]));
    assert_ok(blocked_finish(acquirers[1]));
    assert_ptr_not_equal(acquirers[0]->slot.data, acquirers[1]->slot.data);
    restart_finish(daemon, RESTART_SLOTS);
}

static int serve_pending(poold_pending *pending, poold_slot *slot)
{
    return is_readable(poold_pending_fd(pending)) ? poold_pending_finish(pending, slot)
                                                  : POOLD_E_PENDING;
}

static void descriptors_stay_the_same(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS),
                  *waiter = holder_connect(daemon, "waiter", 0);
    poold_channel *out = holder_channel(holder, "line", POOLD_SEND),
                  *in = holder_channel(waiter, "line", POOLD_RECV);
    poold_pending *pending = NULL;
    poold_slot slot;
    int fd = poold_channel_fd(in), error = 0;
    assert_ok(poold_acquire_start(waiter->frames, 1, NULL, &pending));
    AWAIT(report_stat(daemon, "frames", "waiters") == 1);
    daemon_restart(daemon, SIGKILL);

    AWAIT(serve_pending(pending, &slot) != POOLD_E_PENDING ||
          report_stat(daemon, "frames", "waiters") == 1);
    assert_ok(poold_release(holder->client, holder->slots[0].handle));
    AWAIT((error = serve_pending(pending, &slot)) != POOLD_E_PENDING);
    assert_ok(error);
    daemon_restart(daemon, SIGKILL);
    AWAIT(!is_readable(fd) || poold_recv(in, &slot, 0) != POOLD_E_TIMEOUT);
    assert_ok(poold_send(out, holder->slots[1].handle, 7, 0));
    await_readable(fd);
    assert_ok(poold_recv(in, &slot, 0));
    assert_int_equal(poold_channel_fd(in), fd);
    restart_finish(daemon, RESTART_SLOTS);
}

struct worker {
    const struct holder *holder;
    pthread_t thread;
    _Atomic bool is_ending;
    _Atomic int rounds, error;
};

static void *work(void *object)
{
    struct worker *worker = object;
    poold_client *client = worker->holder->client;
    while (!worker->is_ending && !worker->error) {
        poold_slot slot;
        poold_handle ticket = 0;
        int error = poold_acquire(worker->holder->frames, &slot, AWAIT_MS);
        error = error ? error : poold_offer_slot(client, &slot, &ticket);
        error = error ? error : poold_claim(client, ticket, &slot);
        worker->error = error ? error : poold_release(client, slot.handle);
        worker->rounds++;
    }
    return NULL;
}

static void threads_of_one_client_resume_together(void **state)
{
    (void)state;
    static struct worker workers[THREADS];
    struct daemon *daemon = restart_start("brokered");
    const struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS - THREADS + 1);
    int rounds = 0;
    for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
        worker->holder = holder;
        require(pthread_create(&worker->thread, NULL, work, worker) == 0);
    }
    for (int kills = 0; kills < (TESTING_ASAN ? 10 : 30); kills++) {
        const struct worker *worker = &workers[kills % THREADS];
        int before = worker->rounds;
        AWAIT(worker->rounds > before || worker->error);
        daemon_restart(daemon, kills % 5 ? SIGKILL : SIGUSR2);
    }
    for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
        worker->is_ending = true;
        require(pthread_join(worker->thread, NULL) == 0);
        rounds += worker->rounds;
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(workers[i].error);
    assert_int_equal(report_stat(daemon, "frames", "acquires"),
                     rounds + RESTART_SLOTS - THREADS + 1);
    restart_finish(daemon, RESTART_SLOTS - THREADS + 1);
}

static void a_protocol_client_resumes_and_is_served_once(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct wire *old = wire_connect(daemon->socket);
    json_t *hello = wire_call(old, "hello", value_of("{s:i, s:b}", "version", 1, "resumable", 1));
    const char *token = value_text(hello, "token");
    assert_bool_at(hello, "kept", true);
    wire_call(old, "open", value_of("{s:s}", "pool", "frames"));
    json_t *granted = wire_call(old, "acquire", value_of("{s:s}", "pool", "frames"));
    json_t *release =
        value_of("{s:o}", "handle", wire_handle((uint64_t)value_int(granted, "slots.0.handle")));
    struct crash_injector *injector = crash_before_reply(daemon);
    uint32_t id = wire_request(old, "release", release);
    assert_null(wire_receive(old));
    recover_from_crash(daemon, injector);

    assert_text_at(
        wire_error(wire_resume(daemon->socket, text_of("%s0", token), value_of("[]")), UINT32_MAX),
        "code", "disconnected");
    struct wire *wire = wire_resume(daemon->socket, token, value_of("[i]", id));
    wire->last_id = id - 1;
    wire_request(wire, "release", release);
    assert_int_at(wire_result(wire, 0), "client_id", value_int(hello, "client_id"));
    assert_int_at(wire_result(wire, id), "released", 1);
    wire_call(wire, "acquire", value_of("{s:s}", "pool", "frames"));
    restart_finish(daemon, 1);
}

static void a_repeated_acquire_counts_once_for_its_template(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_start_supervised("%s", restart_config("brokered", "[template form]\npool = frames"));
    struct wire *old = wire_connect(daemon->socket);
    json_t *hello = wire_call(old, "hello", value_of("{s:i, s:b}", "version", 1, "resumable", 1));
    json_t *acquire = value_of("{s:s}", "template", "form");
    wire_call(old, "open", value_of("{s:s}", "pool", "frames"));
    struct crash_injector *injector = crash_before_reply(daemon);
    uint32_t id = wire_request(old, "acquire", acquire);
    assert_null(wire_receive(old));
    recover_from_crash(daemon, injector);

    struct wire *wire =
        wire_resume(daemon->socket, value_text(hello, "token"), value_of("[i]", id));
    wire_result(wire, 0);
    wire->last_id = id - 1;
    wire_call(wire, "acquire", acquire);
    json_t *form = value_only(value_array(report(daemon, "stats", NULL), "templates"));
    assert_int_at(form, "in_use", 1);
    assert_int_at(form, "peak", 1);
    assert_int_at(form, "acquires", 1);
    restart_finish(daemon, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(the_dead_are_reclaimed_whether_they_died_before_or_after),
        TEST(direct_clients_go_on_with_no_daemon),
        TEST_BOTH_MODES(blocked_calls_wait_on),
        TEST_BOTH_MODES(descriptors_stay_the_same),
        TEST(threads_of_one_client_resume_together),
        TEST_BOTH_MODES(a_protocol_client_resumes_and_is_served_once),
        TEST(a_repeated_acquire_counts_once_for_its_template),
    };
    return RUN_TESTS(tests, argc, argv);
}
