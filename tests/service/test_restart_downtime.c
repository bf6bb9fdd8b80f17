/* Tests what calls do while the daemon is down, and what becomes of them when it is back. */
#include <signal.h>

#include "tests/support/procfs.h"
#include "tests/support/restart_fixture.h"
#include "tests/support/wire.h"

#define IMPATIENT_MS 250
#define FLOOD 8
#define MOST_PENDING 4096

/* Connects a client that has a short timeout and holds one slot. On a busy machine, any of its
 * calls may have to be repeated. */
static struct holder *connect_impatient(struct daemon *daemon)
{
    struct holder *holder = holder_connect(daemon, "placeholder", 0);
    poold_connect_options options = {sizeof options, daemon->socket, "impatient", AWAIT_MS,
                                     IMPATIENT_MS};
    holder_disconnect(holder);
    assert_ok(poold_connect_with(&options, &holder->client));
    AWAIT(poold_open(holder->client, "frames", &holder->frames) == 0);
    AWAIT(poold_acquire(holder->frames, &holder->slots[0], 0) == 0);
    return holder;
}

static void reach_daemon(const struct holder *holder)
{
    AWAIT(report_try(holder->client, "ping", NULL, NULL) == 0);
}

static void an_acquire_that_gave_up_gives_back_its_grant(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *holder = connect_impatient(daemon);
    struct crash_injector *injector = crash_before_reply(daemon);
    assert_error(poold_acquire(holder->frames, &holder->slots[1], -1), POOLD_E_DISCONNECTED);
    recover_from_crash(daemon, injector);
    reach_daemon(holder);
    restart_finish(daemon, 1);
}

static void a_release_and_a_close_that_gave_up_are_applied(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *releaser = connect_impatient(daemon), *closer = connect_impatient(daemon);
    poold_release(closer->client, closer->slots[0].handle);
    reach_daemon(closer);
    daemon_take_down(daemon);
    assert_error(poold_release(releaser->client, releaser->slots[0].handle), POOLD_E_DISCONNECTED);
    assert_ok(poold_close(closer->frames));
    daemon_bring_back(daemon);
    reach_daemon(releaser);
    reach_daemon(closer);
    AWAIT(report_stat(daemon, "frames", "clients") == 1);
    restart_finish(daemon, 0);
}

static void a_hand_off_that_nobody_began_has_not_moved(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *holder = connect_impatient(daemon);
    poold_handle ticket = 0;
    daemon_take_down(daemon);
    assert_error(poold_offer_slot(holder->client, holder->slots, &ticket), POOLD_E_TIMEOUT);
    daemon_bring_back(daemon);
    reach_daemon(holder);
    assert_text_at(report_inspect(daemon, holder->slots[0].handle), "status", "live");
    restart_finish(daemon, 1);
}

static void a_hand_off_in_flight_ends_the_client(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *holder = connect_impatient(daemon);
    poold_handle ticket = 0;
    struct crash_injector *injector = crash_before_reply(daemon);
    int error = 0; /* a daemon that is slow to read refuses it, with a reply */
    AWAIT((error = poold_offer_slot(holder->client, holder->slots, &ticket)) != POOLD_E_TIMEOUT);
    assert_error(error, POOLD_E_DISCONNECTED);
    recover_from_crash(daemon, injector);
    assert_error(report_try(holder->client, "ping", NULL, NULL), POOLD_E_DISCONNECTED);
    holder_connect(daemon, "successor", 1);
    assert_ledgers_sound(daemon);
    daemon_stop(daemon);
}

static void releases_that_found_the_socket_full_are_applied(void **state)
{
    (void)state;
    static poold_slot slots[FLOOD];
    struct daemon *daemon = daemon_start_supervised(
        "[pool frames]\nslot_size = 64\nslots = %d\nmode = brokered\n", FLOOD + 1);
    struct holder *holder = connect_impatient(daemon);
    AWAIT(poold_acquire_many(holder->frames, slots, FLOOD, 0) == 0);
    daemon_take_down(daemon);
    /* Requests that nobody waits for fill the socket. */
    poold_pending *pending = NULL;
    size_t count = 0;
    static poold_pending *pendings[MOST_PENDING];
    poold_release(holder->client, holder->slots[0].handle);
    while (count < MOST_PENDING &&
           poold_acquire_start(holder->frames, 2 * FLOOD, NULL, &pending) == 0)
        pendings[count++] = pending;
    assert_error(poold_release_many(holder->client, slots, FLOOD), POOLD_E_TIMEOUT);
    daemon_bring_back(daemon);
    reach_daemon(holder);
    while (count)
        poold_pending_cancel(pendings[--count]);
    restart_finish(daemon, 0);
}

static void offer_when_told(struct child *parent, void *daemon)
{
    struct holder *holder = connect_impatient(daemon);
    poold_handle ticket = 0;
    child_post(parent, holder->slots[0].handle);
    child_take(parent);
    child_post(parent, 0);
    child_post(parent, (uint64_t)-poold_offer_slot(holder->client, holder->slots, &ticket));
    child_linger();
}

static void a_client_that_was_stopped_does_not_deny_a_hand_off(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct child *child = child_start(offer_when_told, daemon);
    poold_handle handle = child_take(child);
    daemon_take_down(daemon);
    child_post(child, 0);
    child_take(child);
    AWAIT(procfs_state(child->pid) == 'S');
    child_pause(child);
    int64_t too_late = now_ms() + 2 * (int64_t)IMPATIENT_MS;
    daemon_bring_back(daemon);
    AWAIT(now_ms() > too_late);
    child_resume(child);
    int error = -(int)child_take(child);
    assert_true(error == 0 || error == POOLD_E_TIMEOUT);
    assert_text_at(report_inspect(daemon, handle), "status", error ? "live" : "handed_on");
    child_kill(child);
    daemon_stop(daemon);
}

static void the_reconnect_deadline_starts_anew_at_each_restart(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS - 1),
                  *impatient = connect_impatient(daemon);
    poold_pending *pending = NULL;
    poold_slot slot;
    assert_ok(poold_acquire_start(impatient->frames, 1, NULL, &pending));
    for (int round = 0; round < 2; round++) {
        daemon_take_down(daemon);
        for (int look = 0; look < 2; look++) /* to find that it has gone, and to start waiting */
            assert_error(poold_pending_finish(pending, &slot), POOLD_E_PENDING);
        int64_t too_late = now_ms() + 2 * (int64_t)IMPATIENT_MS;
        daemon_bring_back(daemon);
        reach_daemon(impatient);
        AWAIT(now_ms() > too_late);
    }
    poold_pending_cancel(pending);
    holder_disconnect(holder);
    restart_finish(daemon, 1);
}

/* Returns a new connection, or NULL if the daemon has no room for one. */
static struct wire *take_a_connection(const struct daemon *daemon)
{
    struct wire *wire = wire_connect(daemon->socket);
    uint8_t ping[] = {0x94, 0, 1, 0xa4, 'p', 'i', 'n', 'g', 0x90};
    json_t *reply = wire_send_bytes(wire, ping, sizeof ping) ? wire_receive(wire) : NULL;
    if (reply && json_is_null(json_array_get(reply, 2)))
        return wire;
    wire_close(wire);
    return NULL;
}

static void a_client_that_finds_no_room_tries_again(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_start_supervised("%s", restart_config("brokered", "[daemon]\nmax_clients = 3\n"));
    struct holder *holder = connect_impatient(daemon);
    struct wire *connections[3];
    daemon_restart(daemon, SIGKILL);
    for (size_t i = 0; i < 3; i++)
        AWAIT((connections[i] = take_a_connection(daemon)));
    assert_error(poold_release(holder->client, holder->slots[0].handle), POOLD_E_DISCONNECTED);
    for (size_t i = 0; i < 3; i++)
        wire_close(connections[i]);
    reach_daemon(holder);
    restart_finish(daemon, 0);
}

static void a_direct_pool_does_not_wait_to_grow_once_a_slot_is_back(void **state)
{
    (void)state;
    struct daemon *daemon =
        daemon_start_supervised("%s", restart_config("direct", "max_slots = 64\n"));
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS),
                  *waiter = holder_connect(daemon, "placeholder", 0);
    poold_connect_options options = {sizeof options, daemon->socket, "patient", 0, 10 * AWAIT_MS};
    holder_disconnect(waiter);
    assert_ok(poold_connect_with(&options, &waiter->client));
    assert_ok(poold_open(waiter->client, "frames", &waiter->frames));
    daemon_take_down(daemon);
    struct blocked *acquirer = blocked_acquire(waiter->frames);
    assert_ok(poold_release(holder->client, holder->slots[0].handle));
    assert_ok(blocked_finish(acquirer));

    /* The next daemon grants the acquire that was given up, and then takes that back. */
    assert_ok(poold_release(waiter->client, acquirer->slot.handle));
    daemon_bring_back(daemon);
    assert_ok(poold_close(waiter->frames));
    restart_finish(daemon, RESTART_SLOTS - 1);
}

static void a_descriptor_rests_while_another_thread_waits(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *holder = holder_connect(daemon, "holder", RESTART_SLOTS),
                  *waiter = holder_connect(daemon, "waiter", 0);
    struct blocked *acquirer = blocked_acquire(waiter->frames);
    poold_pending *pending = NULL;
    poold_slot slot;
    assert_ok(poold_acquire_start(waiter->frames, 1, NULL, &pending));
    daemon_take_down(daemon);
    for (int round = 0; round < 3; round++) {
        await_readable(poold_pending_fd(pending));
        AWAIT(poold_pending_finish(pending, &slot) == POOLD_E_PENDING &&
              !is_readable(poold_pending_fd(pending)));
    }
    daemon_bring_back(daemon);
    poold_pending_cancel(pending);
    assert_ok(poold_release(holder->client, holder->slots[0].handle));
    assert_ok(blocked_finish(acquirer));
    restart_finish(daemon, RESTART_SLOTS);
}

static void a_repeated_acquire_that_is_refused_keeps_nothing(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct holder *holder = holder_connect(daemon, "definer", 0);
    poold_template_definition form = {sizeof form, .pool_name = "frames"};
    assert_ok(poold_template_define(holder->client, "form", &form));
    struct wire *wire = wire_connect(daemon->socket);
    const char *token = value_text(
        wire_call(wire, "hello", value_of("{s:i, s:b}", "version", 1, "resumable", true)), "token");
    wire_call(wire, "open", value_of("{s:s}", "pool", "frames"));
    json_t *acquire = value_of("{s:s}", "template", "form");
    struct crash_injector *injector = crash_before_reply(daemon);
    int id = (int)wire_request(wire, "acquire", acquire);
    assert_null(wire_receive(wire));
    recover_from_crash(daemon, injector);
    assert_int_equal(report_stat(daemon, "frames", "in_use"), 1);
    assert_ok(poold_template_remove(holder->client, "form"));

    wire = wire_resume(daemon->socket, token, value_of("[i]", id));
    wire_result(wire, 0);
    wire_send(wire, value_of("[i, i, s, [O]]", 0, id, "acquire", acquire));
    assert_text_at(wire_error(wire, (uint32_t)id), "code", "not_found");
    restart_finish(daemon, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(an_acquire_that_gave_up_gives_back_its_grant),
        TEST(a_release_and_a_close_that_gave_up_are_applied),
        TEST(a_hand_off_that_nobody_began_has_not_moved),
        TEST(a_hand_off_in_flight_ends_the_client),
        TEST(releases_that_found_the_socket_full_are_applied),
        TEST(a_client_that_was_stopped_does_not_deny_a_hand_off),
        TEST(the_reconnect_deadline_starts_anew_at_each_restart),
        TEST(a_client_that_finds_no_room_tries_again),
        TEST(a_direct_pool_does_not_wait_to_grow_once_a_slot_is_back),
        TEST(a_descriptor_rests_while_another_thread_waits),
        TEST(a_repeated_acquire_that_is_refused_keeps_nothing),
    };
    return RUN_TESTS(tests, argc, argv);
}
