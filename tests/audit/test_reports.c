/* Tests the reports that say where slots are: stats, clients, why, slots and inspect. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/scratch.h"

static void stats_count_slots_and_add_up(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 10, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slots[7];
    assert_ok(poold_acquire_many(user.pool, slots, 7, 0));
    assert_ok(poold_release_many(user.client, slots, 4));
    for (int i = 0; i < 20; i++)
        frames_cycle(user);

    json_t *pool = report_pool(daemon, "frames");
    assert_text_at(pool, "mode", *mode);
    assert_text_at(pool, "audit", "basic");
    assert_int_at(pool, "slot_size", FRAME_SIZE);
    assert_int_at(pool, "slots", 10);
    assert_int_at(pool, "max_slots", 10);
    assert_int_at(pool, "in_use", 3);
    assert_int_at(pool, "idle", 7);
    assert_int_at(pool, "peak", 7);
    assert_int_at(pool, "acquires", 27);
    assert_int_at(pool, "failures", 0);
    assert_int_at(pool, "clients", 1);
    assert_int_at(pool, "states.held", 3);
    assert_true(value_int(pool, "committed_bytes") >= 10 * FRAME_SIZE);
    json_t *states = value_find(pool, "states");
    int64_t total = 0;
    for (void *at = json_object_iter(states); at; at = json_object_iter_next(states, at))
        total += json_integer_value(json_object_iter_value(at));
    assert_int_equal(total, 10);

    poold_disconnect(user.client);
    AWAIT(frames_stat(daemon, "clients") == 0);
    assert_int_equal(frames_stat(daemon, "acquires"), 27);
    daemon_stop(daemon);
}

static void forty_clients_of_one_name_have_their_own_ids(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 100, "");
    struct user users[40];
    for (int i = 0; i < 40; i++) {
        users[i] = frames_open(daemon, "python");
        for (int held = 0; held < i % 3; held++)
            frames_take(users[i], 0);
    }
    json_t *clients = value_array(report(daemon, "clients", NULL), "clients");
    json_t *by_id = value_of("{}");
    for (size_t i = 0; i < json_array_size(clients); i++)
        json_object_set(by_id, value_dump(value_find(clients, text_of("%zu.id", i))),
                        json_array_get(clients, i));
    assert_int_equal(json_object_size(by_id), 40);
    for (int i = 0; i < 40; i++) {
        json_t *client = value_find(by_id, handle_text(poold_client_id(users[i].client)));
        assert_text_at(client, "name", "python");
        assert_int_at(client, "pid", getpid());
        assert_int_at(client, "uid", getuid());
        assert_int_at(client, "held", i % 3);
        assert_int_at(client, "held_bytes", i % 3 * FRAME_SIZE);
        assert_text_at(client, "pools.0", "frames");
        assert_text_at(client, "state", "connected");
        poold_disconnect(users[i].client);
    }
    daemon_stop(daemon);
}

static json_t *own_entry(const struct daemon *daemon, const char *name)
{
    struct user user = frames_open(daemon, name);
    json_t *clients = NULL;
    AWAIT(report_try(user.client, "clients", NULL, &clients) == 0 &&
          value_length(clients, "clients") == 1);
    poold_disconnect(user.client);
    return value_find(clients, "clients.0");
}

static void a_name_comes_from_the_environment_the_call_or_the_program(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    assert_text_at(own_entry(daemon, NULL), "name", program_invocation_short_name);
    assert_text_at(own_entry(daemon, "given"), "name", "given");
    setenv("POOLD_CLIENT_NAME", "from outside", 1);
    assert_text_at(own_entry(daemon, "given"), "name", "from outside");
    daemon_stop(daemon);
}

static void a_client_is_shown_with_its_unit_where_there_is_one(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    const char *cgroups = scratch_read("/proc/self/cgroup");
    json_t *client = own_entry(daemon, "user");
    if (strstr(cgroups, "0::/") && !strstr(cgroups, "0::/\n"))
        assert_contains(cgroups, value_text(client, "unit"));
    else if (value_find(client, "unit"))
        assert_string_not_equal(value_text(client, "unit"), "/");
    daemon_stop(daemon);
}

static void exhaustion_names_the_hoarder_with_count_age_and_line(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 20, "");
    for (int i = 0; i < 4; i++)
        frames_holder(daemon, i == 2 ? "hoarder" : "modest", i == 2 ? 17 : 1);
    AWAIT(value_int(report(daemon, "why", frames_named()), "holders.0.oldest_ms") >= 200);
    struct user user = frames_open(daemon, "starved");
    poold_slot none;
    char *site = SITE(poold_acquire(user.pool, &none, 0), POOLD_E_EXHAUSTED);

    json_t *event = value_only(report_events(daemon, "exhausted"));
    assert_actor(event, "", "starved", site);
    assert_text_at(event, "limit", "max_slots");
    assert_contains(value_text(event, "cause"), "20");
    assert_length_at(event, "holders", 4);
    assert_actor(event, "holders.0", "hoarder", frames_holder_site());
    assert_int_at(event, "holders.0.count", 17);
    assert_true(value_int(event, "holders.0.oldest_ms") >= 200);
    assert_int_equal(frames_stat(daemon, "failures"), 1);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void wait_for_two(struct child *parent, void *daemon)
{
    (void)parent;
    poold_slot slots[2];
    poold_acquire_many_at(frames_open(daemon, "waiter").pool, slots, 2, -1,
                          poold_site_of("queue.c", 3, "wait"));
}

static void why_gives_the_limit_the_holders_and_the_waiters(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 5, "");
    frames_holder(daemon, "small", 1);
    json_t *why = report(daemon, "why", frames_named());
    assert_bool_at(why, "exhausted", false);
    assert_length_at(why, "waiting", 0);
    assert_absent(why, "last_exhausted_ms");

    frames_holder(daemon, "big", 4);
    struct child *waiter = child_start(wait_for_two, daemon);
    AWAIT(frames_stat(daemon, "waiters") == 1);
    why = report(daemon, "why", frames_named());
    assert_bool_at(why, "exhausted", true);
    assert_text_at(why, "limit", "max_slots");
    assert_actor(why, "holders.0", "big", frames_holder_site());
    assert_text_at(why, "holders.0.state", "held");
    assert_int_equal(total_count(value_array(why, "holders")), 5);
    assert_actor(why, "waiting.0", "waiter", "queue.c:3");
    assert_int_at(why, "waiting.0.count", 2);
    assert_int_at(why, "waiting.0.pid", waiter->pid);
    daemon_stop(daemon);
}

static void why_names_the_budget_when_that_stops_growth(void **mode)
{
    struct daemon *daemon = daemon_start("[daemon]\nmemory_budget = 4M\n[pool frames]\nmode = %s\n"
                                         "slot_size = 1M\nslots = 4\nmax_slots = 64\n",
                                         (char *)*mode);
    frames_holder(daemon, "holder", 4);
    assert_frames_drain(daemon, 0);
    json_t *why = report(daemon, "why", frames_named());
    assert_text_at(why, "limit", "memory_budget");
    assert_true(value_int(why, "last_exhausted_ms") >= 0);
    assert_text_at(report_events(daemon, "exhausted"), "0.limit", "memory_budget");
    daemon_stop(daemon);
}

static void slots_lists_every_held_slot_page_by_page(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 3000, "");
    frames_holder(daemon, "holder", 2500);
    json_t *arguments = frames_named(), *handles = value_of("{}");
    size_t listed = 0;
    for (json_t *page = NULL; !page || value_find(page, "next");) {
        page = report(daemon, "slots", arguments);
        assert_in_range(value_length(page, "slots"), 1, 1000);
        for (size_t i = 0; i < value_length(page, "slots"); i++, listed++) {
            json_t *slot = json_array_get(value_array(page, "slots"), i);
            assert_actor(slot, "", "holder", frames_holder_site());
            assert_text_at(slot, "state", "held");
            json_object_set(handles, value_text(slot, "handle"), slot);
        }
        json_object_set(arguments, "start", value_find(page, "next"));
    }
    assert_int_equal(listed, 2500);
    assert_int_equal(json_object_size(handles), 2500);
    daemon_stop(daemon);
}

static void inspect_follows_a_handle_through_its_life(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "user");
    poold_slot slot;
    char *acquired = SITE(poold_acquire(user.pool, &slot, 0), 0);
    json_t *seen = report_inspect(daemon, slot.handle);
    assert_text_at(seen, "handle", handle_text(slot.handle));
    assert_text_at(seen, "pool", "frames");
    assert_text_at(seen, "state", "held");
    assert_text_at(seen, "status", "live");
    assert_int_at(seen, "issued", 1);
    assert_actor(seen, "holder", "user", acquired);
    assert_absent(seen, "released");

    char *released = SITE(poold_release(user.client, slot.handle), 0);
    assert_error(poold_release(user.client, slot.handle), POOLD_E_DOUBLE_RELEASE);
    seen = report_inspect(daemon, slot.handle);
    assert_text_at(seen, "state", "idle");
    assert_text_at(seen, "status", "released");
    assert_actor(seen, "released", "user", released);
    assert_absent(seen, "holder");
    assert_text_at(value_only(value_array(seen, "events")), "event", "double_release");

    frames_holder(daemon, "next", 1);
    seen = report_inspect(daemon, slot.handle);
    assert_text_at(seen, "state", "held");
    assert_text_at(seen, "status", "stale");
    assert_int_at(seen, "issued", 2);
    assert_actor(seen, "acquired", "user", acquired);
    assert_actor(seen, "holder", "next", frames_holder_site());
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_bad_request_for_a_report_has_its_own_error(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    poold_client *client = daemon_connect(daemon, "asker");
    static const char *const methods[] = {"stats", "leaks", "why", "slots"};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        json_t *arguments = value_of("{s:s}", "pool", "absent");
        assert_error(report_try(client, methods[i], arguments, NULL), POOLD_E_NOT_FOUND);
        assert_contains(poold_last_error(), "absent");
    }
    assert_error(report_try(client, "why", NULL, NULL), POOLD_E_INVALID);
    assert_error(report_try(client, "inspect", value_of("{s:i}", "handle", 0), NULL),
                 POOLD_E_INVALID);
    assert_error(report_try(client, "frobnicate", NULL, NULL), POOLD_E_UNKNOWN_METHOD);
    assert_int_not_equal(poold_request_run(client, NULL, 0, NULL), 0);
    assert_length_at(report_events(daemon, NULL), "", 0);
    poold_disconnect(client);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(stats_count_slots_and_add_up),
        TEST_BOTH_MODES(forty_clients_of_one_name_have_their_own_ids),
        TEST(a_name_comes_from_the_environment_the_call_or_the_program),
        TEST(a_client_is_shown_with_its_unit_where_there_is_one),
        TEST_BOTH_MODES(exhaustion_names_the_hoarder_with_count_age_and_line),
        TEST_BOTH_MODES(why_gives_the_limit_the_holders_and_the_waiters),
        TEST_BOTH_MODES(why_names_the_budget_when_that_stops_growth),
        TEST_BOTH_MODES(slots_lists_every_held_slot_page_by_page),
        TEST_BOTH_MODES(inspect_follows_a_handle_through_its_life),
        TEST(a_bad_request_for_a_report_has_its_own_error),
    };
    return RUN_TESTS(tests, argc, argv);
}
