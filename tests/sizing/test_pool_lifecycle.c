/* Tests pools that come and go at run time: open-or-create, size classes, ephemeral pools and
 * destroy. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/procfs.h"
#include "tests/support/sizing_fixture.h"

#define CREATORS 6

static int create(poold_client *client, const char *name, const char *mode,
                  poold_pool_definition definition, poold_pool **out)
{
    definition.size = sizeof definition;
    definition.settings = WORDS(text_of("mode=%s", mode));
    return poold_open_or_create(client, name, &definition, out);
}

static struct user create_user(const struct daemon *daemon, const char *name, const char *mode,
                               size_t slot_size, bool ephemeral)
{
    struct user user = {.client = daemon_connect(daemon, "creator")};
    poold_pool_definition definition = {.slot_size = slot_size, .slots = 4, .ephemeral = ephemeral};
    assert_ok(create(user.client, name, mode, definition, &user.pool));
    return user;
}

static void a_conflicting_definition_shows_both(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 1");
    struct user user = create_user(daemon, "made", *mode, BIG, false);
    assert_size(daemon, "made", 4);
    poold_pool *again;
    assert_ok(create(user.client, "made", *mode, (poold_pool_definition){.slots = 4}, &again));
    assert_ptr_equal(again, user.pool);
    assert_error(
        create(user.client, "made", *mode, (poold_pool_definition){.slot_size = 8192}, &again),
        POOLD_E_CONFLICT);
    assert_contains(poold_last_error(), "slot_size=64K");
    assert_contains(poold_last_error(), "slot_size=8K");

    assert_error(create(user.client, "bare", *mode, (poold_pool_definition){.slots = 4}, &again),
                 POOLD_E_INVALID);
    assert_contains(poold_last_error(), "slot_size");
    poold_pool_definition vast = {.slot_size = 1 << 30, .slots = 1000};
    assert_error(create(user.client, "a/b", *mode, vast, &again), POOLD_E_INVALID);
    assert_error(create(user.client, "vast", *mode, vast, &again), POOLD_E_EXHAUSTED);
    assert_length_at(report(daemon, "stats", NULL), "pools", 2);
    sizing_finish(daemon, user);
}

static void of_concurrent_creators_exactly_one_creates(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 1");
    struct wire *wires[CREATORS];
    for (int i = 0; i < CREATORS; i++)
        wires[i] = frames_session(daemon, "creator").wire;
    child_pause(daemon->program->child);
    for (int i = 0; i < CREATORS; i++)
        wire_request(wires[i], "open",
                     value_of("{s:s,s:{s:s,s:i,s:s}}", "pool", "made", "create", "slot_size", "64K",
                              "slots", 128, "mode", *mode));
    child_resume(daemon->program->child);
    int creators = 0;
    for (int i = 0; i < CREATORS; i++) {
        json_t *opened = wire_result(wires[i], wires[i]->last_id);
        assert_int_at(opened, "committed", 128);
        creators += json_is_true(value_find(opened, "created"));
    }
    assert_int_equal(creators, 1);
    assert_int_equal(report_stat(daemon, "made", "clients"), CREATORS);
    daemon_stop(daemon);
}

static size_t class_for(poold_client *client, size_t size)
{
    poold_slot slot;
    assert_ok(poold_acquire_size(client, size, &slot, 0));
    assert_ok(poold_release(client, slot.handle));
    return slot.size;
}

static void acquire_by_size_follows_the_smallest_class(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 1");
    struct user user = create_user(daemon, "small", *mode, 100, false);
    assert_int_equal(class_for(user.client, BIG), BIG);
    assert_int_equal(class_for(user.client, 101), BIG);
    assert_int_equal(class_for(user.client, 100), 100);
    assert_int_equal(class_for(user.client, 0), 100);
    poold_slot none;
    assert_error(poold_acquire_size(user.client, BIG + 1, &none, 0), POOLD_E_NOT_FOUND);
    assert_contains(poold_last_error(), "largest");

    struct user creator = create_user(daemon, "medium", *mode, 1000, false);
    assert_int_equal(class_for(user.client, 101), 1000);
    struct wire *wire = frames_session(daemon, "plain").wire;
    assert_text_at(wire_call(wire, "open", value_of("{s:i}", "size", 101)), "pool", "medium");
    assert_ok(poold_set(creator.client, "medium", "size_class", "no"));
    assert_int_equal(class_for(user.client, 101), BIG);
    assert_ok(poold_destroy(creator.client, "small", 0));
    assert_int_equal(class_for(user.client, 100), BIG);
    poold_disconnect(creator.client);
    sizing_finish(daemon, user);
}

static void an_ephemeral_pool_goes_with_its_last_user(void **mode)
{
    struct daemon *daemon = daemon_start("[daemon]\n");
    struct user creator = create_user(daemon, "frames", *mode, BIG, true);
    struct child *holder = frames_holder(daemon, "holder", 2);
    assert_ok(poold_close(creator.pool));
    poold_disconnect(create_user(daemon, "lasting", *mode, BIG, false).client);
    poold_disconnect(create_user(daemon, "brief", *mode, BIG, true).client);
    AWAIT(!sizing_pool_exists(daemon, "brief"));
    assert_int_equal(frames_stat(daemon, "in_use"), 2);

    child_kill(holder);
    AWAIT(!sizing_pool_exists(daemon, "frames"));
    assert_true(sizing_pool_exists(daemon, "lasting"));
    assert_int_equal(total_count(value_array(report(daemon, "leaks", NULL), "leaks")), 2);
    sizing_finish(daemon, creator);
}

static void destroy_is_refused_with_the_holders_named(void **mode)
{
    struct daemon *daemon =
        sizing_start(*mode, text_of("slots = 4\n%s", sizing_config("other", *mode, "slots = 2")));
    struct child *holder = frames_holder(daemon, "encoder", 2);
    struct user user = frames_open(daemon, "user");
    static const int drains[] = {0, 100};
    for (size_t i = 0; i < 2 * COUNT_OF(drains); i++) {
        assert_error(poold_destroy(user.client, i % 2 ? NULL : "frames", drains[i / 2]),
                     POOLD_E_BUSY);
        assert_contains(poold_last_error(), "encoder");
        assert_contains(poold_last_error(), frames_holder_site());
        assert_size(daemon, "frames", 4);
        assert_size(daemon, "other", 2);
        sizing_burst(user, 2);
    }
    frames_holder_finish(holder);
    assert_ok(poold_destroy(user.client, NULL, 0));
    assert_length_at(report(daemon, "stats", NULL), "pools", 0);
    sizing_finish(daemon, user);
}

static struct wire *begin_drain(const struct daemon *daemon)
{
    struct wire *admin = wire_connect(daemon->socket);
    wire_request(admin, "destroy", value_of("{s:s,s:b}", "pool", "frames", "drain", true));
    AWAIT(value_bool(report_pool(daemon, "frames"), "draining"));
    return admin;
}

static void a_drain_turns_away_acquires_and_waits_for_holders(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    struct child *doomed = frames_holder(daemon, "doomed", 2);
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 2), none;
    struct child *waiter = sizing_waiter(daemon, "frames", POOLD_E_NOT_FOUND);
    struct wire *admin = begin_drain(daemon);
    child_join(waiter);
    sizing_release(user, slots, 2);
    assert_error(poold_try_acquire(user.pool, &none), POOLD_E_NOT_FOUND);
    assert_error(poold_destroy(user.client, "frames", 0), POOLD_E_BUSY);
    assert_false(is_readable(admin->socket));
    child_kill(doomed);
    assert_text_at(wire_result(admin, admin->last_id), "destroyed.0", "frames");
    sizing_finish(daemon, user);
}

static void a_drain_is_cancelled_when_its_connection_ends(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 1);
    wire_close(begin_drain(daemon));
    AWAIT(!value_bool(report_pool(daemon, "frames"), "draining"));
    sizing_release(user, slots, 1);
    assert_frames_drain(daemon, 4);
    sizing_finish(daemon, user);
}

static void open_clients_get_errors_and_the_name_can_be_reused(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    struct user user = frames_open(daemon, "user"), successor = {.client = user.client};
    struct session session = frames_session(daemon, "plain");
    poold_handle old = frames_cycle(user);
    assert_ok(poold_destroy(user.client, "frames", 0));
    assert_int_equal(sizing_allocated_bytes(session.wire->fds[0]), 0);
    assert_error(poold_open(user.client, "frames", &successor.pool), POOLD_E_NOT_FOUND);

    poold_pool_definition definition = {.slot_size = 100, .slots = 2};
    assert_ok(create(user.client, "frames", *mode, definition, &successor.pool));
    poold_slot *slots = sizing_take(successor, 2), none;
    assert_int_equal(slots->size, 100);
    assert_error(poold_acquire(user.pool, &none, -1), POOLD_E_NOT_FOUND);
    assert_error(poold_prewarm(user.pool, 1), POOLD_E_NOT_FOUND);
    assert_error(poold_pin(user.pool, NULL), POOLD_E_NOT_FOUND);
    assert_true(poold_release(user.client, old) < 0);
    assert_ok(poold_close(user.pool));
    sizing_release(successor, slots, 2);
    /* Its mapping is of the old pool, so a slot of the new one would be of no use to it. */
    wire_refused(session.wire, "acquire", frames_named());
    sizing_finish(daemon, user);
}

static void acquire_until_destroyed(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "busy");
    poold_slot slot;
    int error;
    child_post(parent, 0);
    while (!(error = poold_acquire(user.pool, &slot, -1))) {
        sizing_stamp(&slot);
        sizing_release(user, &slot, 1);
    }
    assert_error(error, POOLD_E_NOT_FOUND);
    poold_disconnect(user.client);
}

static void destroy_never_takes_a_slot_from_a_busy_client(void **mode)
{
    struct daemon *daemon = daemon_start("[daemon]\n");
    for (int round = 0; round < 10; round++) {
        struct user creator = create_user(daemon, "frames", *mode, BIG, false);
        struct child *busy = child_start(acquire_until_destroyed, daemon);
        child_take(busy);
        assert_ok(poold_destroy(creator.client, "frames", -1));
        child_join(busy);
        poold_disconnect(creator.client);
    }
    assert_int_equal(report_count(daemon, "leak"), 0);
    daemon_stop(daemon);
}

static void pools_that_came_and_went_leave_nothing_behind(void **mode)
{
    struct daemon *daemon = daemon_start("[daemon]\n");
    struct user user = {.client = daemon_connect(daemon, "user")};
    /* The daemon takes back the spare descriptors that it lent for the hello. */
    assert_ok(report_try(user.client, "ping", NULL, NULL));
    size_t fds = procfs_count_fds(daemon->pid), ours = procfs_count_mappings(getpid(), "memfd:");
    size_t mappings = procfs_count_mappings(daemon->pid, "memfd:");
    for (int i = 0; i < 200; i++) {
        poold_pool_definition definition = {.slot_size = BIG, .slots = 2, .ephemeral = i % 2};
        const char *name = i % 2 ? text_of("brief%d", i % 20) : "made";
        assert_ok(create(user.client, name, *mode, definition, &user.pool));
        sizing_burst(user, 2);
        if (!definition.ephemeral)
            assert_ok(poold_destroy(user.client, name, 0));
        assert_ok(poold_close(user.pool));
    }
    AWAIT(procfs_count_fds(daemon->pid) <= fds);
    AWAIT(procfs_count_mappings(daemon->pid, "memfd:") <= mappings);
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:"), ours);
    assert_int_at(report(daemon, "stats", NULL), "daemon.committed_bytes", 0);
    sizing_finish(daemon, user);
}

static void ignore_signal(int number)
{
    (void)number;
}

/* Stays connected after each call, so that only the signal can have ended the request. */
static void wait_in_three_ways(struct child *parent, void *daemon)
{
    poold_client *client = daemon_connect(daemon, "admin");
    poold_request *requests[] = {poold_request_new("destroy"), poold_request_new("audit")};
    poold_request_set_text(requests[0], "pool", "frames");
    poold_request_set_bool(requests[0], "drain", true);
    poold_request_set_text(requests[1], "event", "overrun");
    poold_request_set_int(requests[1], "wait_ms", -1);
    signal(SIGUSR1, ignore_signal);
    child_post(parent, 0);
    for (int way = 0; way < 3; way++) {
        assert_error(way ? poold_request_run(client, requests[way - 1], -1, NULL)
                         : poold_destroy(client, "frames", -1),
                     POOLD_E_INTERRUPTED);
        signal(SIGUSR1, SIG_IGN);
        child_post(parent, 0);
        child_take(parent);
        signal(SIGUSR1, ignore_signal);
    }
    poold_disconnect(client);
}

static void a_signal_cancels_a_waiting_request(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 1);
    struct child *admin = child_start(wait_in_three_ways, daemon);
    child_take(admin);
    for (int way = 0; way < 3; way++) {
        AWAIT(way == 2 || value_bool(report_pool(daemon, "frames"), "draining"));
        AWAIT(kill(admin->pid, SIGUSR1) == 0 && is_readable(admin->in));
        child_take(admin);
        assert_false(value_bool(report_pool(daemon, "frames"), "draining"));
        child_post(admin, 0);
    }
    child_join(admin);
    sizing_release(user, slots, 1);
    assert_frames_drain(daemon, 4);
    sizing_finish(daemon, user);
}

static void a_drain_that_has_lost_its_caller_spares_a_pool_that_empties(void **state)
{
    (void)state;
    struct daemon *daemon = sizing_start("direct", "slots = 4");
    struct user user = frames_open(daemon, "user");
    poold_slot *slots = sizing_take(user, 1);
    struct wire *admin = begin_drain(daemon);
    child_pause(daemon->program->child);
    wire_close(admin);
    sizing_release(user, slots, 1);
    child_resume(daemon->program->child);
    AWAIT(!value_bool(report_pool(daemon, "frames"), "draining"));
    sizing_finish(daemon, user);
}

static void a_destroy_that_timed_out_is_not_carried_out_later(void **mode)
{
    struct daemon *daemon = sizing_start(*mode, "slots = 4");
    struct user user = frames_open(daemon, "user");
    poold_connect_options options = {
        .size = sizeof options, .socket_path = daemon->socket, .request_timeout_ms = 100};
    poold_client *hasty;
    AWAIT(poold_connect_with(&options, &hasty) == 0);
    child_pause(daemon->program->child);
    assert_error(poold_destroy(hasty, "frames", 0), POOLD_E_TIMEOUT);
    child_resume(daemon->program->child);
    AWAIT(report_try(hasty, "stats", NULL, NULL) ==
          0); /* its counting scan follows the destroy's */
    assert_false(value_bool(report_pool(daemon, "frames"), "draining"));
    sizing_burst(user, 4);
    poold_disconnect(hasty);
    sizing_finish(daemon, user);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_conflicting_definition_shows_both),
        TEST_BOTH_MODES(of_concurrent_creators_exactly_one_creates),
        TEST_BOTH_MODES(acquire_by_size_follows_the_smallest_class),
        TEST_BOTH_MODES(an_ephemeral_pool_goes_with_its_last_user),
        TEST_BOTH_MODES(destroy_is_refused_with_the_holders_named),
        TEST_BOTH_MODES(a_drain_turns_away_acquires_and_waits_for_holders),
        TEST_BOTH_MODES(a_drain_is_cancelled_when_its_connection_ends),
        TEST_BOTH_MODES(open_clients_get_errors_and_the_name_can_be_reused),
        TEST_BOTH_MODES(destroy_never_takes_a_slot_from_a_busy_client),
        TEST_BOTH_MODES(pools_that_came_and_went_leave_nothing_behind),
        TEST_BOTH_MODES(a_signal_cancels_a_waiting_request),
        TEST(a_drain_that_has_lost_its_caller_spares_a_pool_that_empties),
        TEST_BOTH_MODES(a_destroy_that_timed_out_is_not_carried_out_later),
    };
    return RUN_TESTS(tests, argc, argv);
}
