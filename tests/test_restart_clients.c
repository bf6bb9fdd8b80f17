/* What clients see of a restart, and of a daemon that stays away. */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/support/ambush.h"
#include "tests/support/restart_scene.h"
#include "tests/support/wire.h"

#define IMPATIENT_MS 250
#define THREADS 3

static struct daemon *start(const char *mode)
{
    return daemon_start_supervised("%s", restart_config(mode, ""));
}

/* With no misuse on record, and this many slots in use. */
static void finish(struct daemon *daemon, int in_use)
{
    AWAIT(report_stat(daemon, "frames", "in_use") == in_use);
    assert_int_equal(report_count(daemon, "double_release") + report_count(daemon, "stale_release"),
                     0);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void hold_and_linger(struct child *parent, void *daemon)
{
    tenant_enter(daemon, "mortal", 2);
    child_post(parent, 0);
    child_linger();
}

static void the_dead_are_reclaimed_whether_they_died_before_or_after(void **state)
{
    struct daemon *daemon = start(*state);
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
    finish(daemon, 0);
}

static void direct_clients_go_on_with_no_daemon(void **state)
{
    (void)state;
    struct daemon *daemon = start("direct");
    struct tenant *source = tenant_enter(daemon, "source", 0),
                  *sink = tenant_enter(daemon, "sink", 0);
    poold_channel *out = tenant_channel(source, "line", POOLD_SEND),
                  *in = tenant_channel(sink, "line", POOLD_RECV);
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
    finish(daemon, 0);
}

static void blocked_calls_wait_on(void **state)
{
    struct daemon *daemon = start(*state);
    struct tenant *holder = tenant_enter(daemon, "holder", SCENE_SLOTS),
                  *waiter = tenant_enter(daemon, "waiter", 0);
    poold_channel *out = tenant_channel(holder, "line", POOLD_SEND),
                  *in = tenant_channel(waiter, "line", POOLD_RECV);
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
    finish(daemon, SCENE_SLOTS);
}

static int serve_pending(poold_pending *pending, poold_slot *slot)
{
    return is_readable(poold_pending_fd(pending)) ? poold_pending_finish(pending, slot)
                                                  : POOLD_E_PENDING;
}

static void descriptors_stay_the_same(void **state)
{
    struct daemon *daemon = start(*state);
    struct tenant *holder = tenant_enter(daemon, "holder", SCENE_SLOTS),
                  *waiter = tenant_enter(daemon, "waiter", 0);
    poold_channel *out = tenant_channel(holder, "line", POOLD_SEND),
                  *in = tenant_channel(waiter, "line", POOLD_RECV);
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
    finish(daemon, SCENE_SLOTS);
}

struct worker {
    const struct tenant *tenant;
    pthread_t thread;
    _Atomic bool is_ending;
    _Atomic int rounds, error;
};

static void *work(void *object)
{
    struct worker *worker = object;
    poold_client *client = worker->tenant->client;
    while (!worker->is_ending && !worker->error) {
        poold_slot slot;
        poold_handle ticket = 0;
        int error = poold_acquire(worker->tenant->frames, &slot, AWAIT_MS);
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
    struct daemon *daemon = start("brokered");
    const struct tenant *tenant = tenant_enter(daemon, "tenant", SCENE_SLOTS - THREADS + 1);
    int rounds = 0;
    for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
        worker->tenant = tenant;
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
    assert_int_equal(report_stat(daemon, "frames", "acquires"), rounds + SCENE_SLOTS - THREADS + 1);
    finish(daemon, SCENE_SLOTS - THREADS + 1);
}

/* It holds one slot. On a busy machine, any of its calls may have to be made again. */
static struct tenant *enter_impatient(struct daemon *daemon)
{
    struct tenant *tenant = tenant_enter(daemon, "placeholder", 0);
    poold_connect_options options = {sizeof options, daemon->socket, "impatient", AWAIT_MS,
                                     IMPATIENT_MS};
    tenant_leave(tenant);
    assert_ok(poold_connect_with(&options, &tenant->client));
    AWAIT(poold_open(tenant->client, "frames", &tenant->frames) == 0);
    AWAIT(poold_acquire(tenant->frames, &tenant->slots[0], 0) == 0);
    return tenant;
}

static void reach_daemon(const struct tenant *tenant)
{
    AWAIT(report_try(tenant->client, "ping", NULL, NULL) == 0);
}

/* Has the daemon die just before its next reply, and stay away. */
static struct ambush *die_before_replying(struct daemon *daemon)
{
    static struct trail trail = {.target = {.kind = SITE_CALL, .place = SYS_sendto}};
    child_pause(daemon->program->child);
    return ambush_lay(daemon, &trail, NULL);
}

static void come_back(struct daemon *daemon, struct ambush *ambush)
{
    child_resume(daemon->program->child);
    ambush_finish(ambush);
}

static void an_acquire_that_gave_up_gives_back_its_grant(void **state)
{
    (void)state;
    struct daemon *daemon = start("brokered");
    struct tenant *tenant = enter_impatient(daemon);
    struct ambush *ambush = die_before_replying(daemon);
    assert_error(poold_acquire(tenant->frames, &tenant->slots[1], -1), POOLD_E_DISCONNECTED);
    come_back(daemon, ambush);
    reach_daemon(tenant);
    finish(daemon, 1);
}

static void a_release_and_a_close_that_gave_up_are_applied(void **state)
{
    (void)state;
    struct daemon *daemon = start("brokered");
    struct tenant *releaser = enter_impatient(daemon), *closer = enter_impatient(daemon);
    poold_release(closer->client, closer->slots[0].handle);
    reach_daemon(closer);
    daemon_take_down(daemon);
    assert_error(poold_release(releaser->client, releaser->slots[0].handle), POOLD_E_DISCONNECTED);
    assert_ok(poold_close(closer->frames));
    daemon_bring_back(daemon);
    reach_daemon(releaser);
    reach_daemon(closer);
    AWAIT(report_stat(daemon, "frames", "clients") == 1);
    finish(daemon, 0);
}

static void a_hand_off_that_nobody_began_has_not_moved(void **state)
{
    (void)state;
    struct daemon *daemon = start("brokered");
    struct tenant *tenant = enter_impatient(daemon);
    poold_handle ticket = 0;
    daemon_take_down(daemon);
    assert_error(poold_offer_slot(tenant->client, tenant->slots, &ticket), POOLD_E_TIMEOUT);
    daemon_bring_back(daemon);
    reach_daemon(tenant);
    assert_text_at(report_inspect(daemon, tenant->slots[0].handle), "status", "live");
    finish(daemon, 1);
}

static void a_hand_off_in_flight_ends_the_client(void **state)
{
    (void)state;
    struct daemon *daemon = start("brokered");
    struct tenant *tenant = enter_impatient(daemon);
    poold_handle ticket = 0;
    struct ambush *ambush = die_before_replying(daemon);
    int error = 0; /* a daemon that is slow to read refuses it, with a reply */
    AWAIT((error = poold_offer_slot(tenant->client, tenant->slots, &ticket)) != POOLD_E_TIMEOUT);
    assert_error(error, POOLD_E_DISCONNECTED);
    come_back(daemon, ambush);
    assert_error(report_try(tenant->client, "ping", NULL, NULL), POOLD_E_DISCONNECTED);
    tenant_enter(daemon, "successor", 1);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static struct wire *resume(const struct daemon *daemon, const char *token, json_t *unanswered)
{
    struct wire *wire = wire_connect(daemon->socket);
    wire_send(wire, value_of("[i, i, s, [{s:s, s:O}]]", 0, 0, "resume", "token", token,
                             "unanswered", unanswered));
    return wire;
}

static void a_protocol_client_resumes_and_is_served_once(void **state)
{
    struct daemon *daemon = start(*state);
    struct wire *old = wire_connect(daemon->socket);
    json_t *hello = wire_call(old, "hello", value_of("{s:i, s:b}", "version", 1, "resumable", 1));
    const char *token = value_text(hello, "token");
    assert_bool_at(hello, "kept", true);
    wire_call(old, "open", value_of("{s:s}", "pool", "frames"));
    json_t *granted = wire_call(old, "acquire", value_of("{s:s}", "pool", "frames"));
    json_t *release =
        value_of("{s:o}", "handle", wire_handle((uint64_t)value_int(granted, "slots.0.handle")));
    struct ambush *ambush = die_before_replying(daemon);
    uint32_t id = wire_request(old, "release", release);
    assert_null(wire_receive(old));
    come_back(daemon, ambush);

    assert_text_at(wire_error(resume(daemon, text_of("%s0", token), value_of("[]")), UINT32_MAX),
                   "code", "disconnected");
    struct wire *wire = resume(daemon, token, value_of("[i]", id));
    wire->last_id = id - 1;
    wire_request(wire, "release", release);
    assert_int_at(wire_result(wire, 0), "client_id", value_int(hello, "client_id"));
    assert_int_at(wire_result(wire, id), "released", 1);
    wire_call(wire, "acquire", value_of("{s:s}", "pool", "frames"));
    finish(daemon, 1);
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
    struct ambush *ambush = die_before_replying(daemon);
    uint32_t id = wire_request(old, "acquire", acquire);
    assert_null(wire_receive(old));
    come_back(daemon, ambush);

    struct wire *wire = resume(daemon, value_text(hello, "token"), value_of("[i]", id));
    wire_result(wire, 0);
    wire->last_id = id - 1;
    wire_call(wire, "acquire", acquire);
    json_t *form = value_only(value_array(report(daemon, "stats", NULL), "templates"));
    assert_int_at(form, "in_use", 1);
    assert_int_at(form, "peak", 1);
    assert_int_at(form, "acquires", 1);
    finish(daemon, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(the_dead_are_reclaimed_whether_they_died_before_or_after),
        TEST(direct_clients_go_on_with_no_daemon),
        TEST_BOTH_MODES(blocked_calls_wait_on),
        TEST_BOTH_MODES(descriptors_stay_the_same),
        TEST(threads_of_one_client_resume_together),
        TEST(an_acquire_that_gave_up_gives_back_its_grant),
        TEST(a_release_and_a_close_that_gave_up_are_applied),
        TEST(a_hand_off_that_nobody_began_has_not_moved),
        TEST(a_hand_off_in_flight_ends_the_client),
        TEST_BOTH_MODES(a_protocol_client_resumes_and_is_served_once),
        TEST(a_repeated_acquire_counts_once_for_its_template),
    };
    return RUN_TESTS(tests, argc, argv);
}
