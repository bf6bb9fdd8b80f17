/* Tests that greedy clients are stopped at the stated limits, and that other clients are still
 * served. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "proto/wire/limits.h"
#include "tests/support/ctl_tool.h"
#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

#define STATS_REQUEST "\x94\x00\x01\xa5stats\x90"

static void assert_memory_within(const struct daemon *daemon, long mebibytes)
{
    if (!TESTING_ASAN)
        assert_in_range(procfs_status(daemon->pid, "VmHWM"), 0, mebibytes * 1024);
}

/* Sends requests until the socket is full, and returns how many. */
static size_t fill_with_requests(struct wire *wire)
{
    size_t count = 0;
    while (send(wire->socket, STATS_REQUEST, sizeof STATS_REQUEST - 1,
                MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
        assert_in_range(++count, 0, 200000);
    assert_int_equal(errno, EAGAIN);
    return count;
}

static void a_client_that_reads_no_replies_is_only_held_back(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, "");
    struct user bystander = frames_open(daemon, "bystander");
    struct wire *deaf = wire_connect(daemon->socket);
    size_t sent = 0;
    for (size_t more; (more = fill_with_requests(deaf)) > 0; sent += more) {
        assert_in_range(sent, 0, 200000);
        for (int i = 0; i < 20; i++)
            frames_cycle(bystander);
    }
    assert_memory_within(daemon, 12);
    for (size_t i = 0; i < sent; i++)
        wire_result(deaf, 1);
    wire_call(deaf, "ping", NULL);
    poold_disconnect(bystander.client);
    daemon_stop(daemon);
}

static void a_client_may_vanish_with_replies_unread(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, "");
    for (int round = 0; round < 10; round++) {
        struct session session = frames_session(daemon, "rude");
        wire_request(session.wire, "acquire", frames_named());
        await_readable(session.wire->socket);
        if (round % 2)
            fill_with_requests(session.wire);
        wire_close(session.wire);
        AWAIT(report_count(daemon, "leak") == round + 1);
    }
    assert_frames_drain(daemon, 4);
    daemon_stop(daemon);
}

static char *many_pools(int count)
{
    char *pools = "";
    for (int i = 0; i < count; i++)
        pools = text_of("%s[pool p%d]\nslot_size = 1\nslots = 1\n", pools, i);
    return pools;
}

/* Had they been served, its `audit` requests would have flushed the coalesced events each time. */
static void a_client_that_has_gone_gets_its_releases_but_no_reports(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, "");
    struct session session = frames_session(daemon, "rude");
    poold_handle handle = session_take(session);
    child_pause(daemon->program->child);
    for (int i = 0; i < 50; i++) {
        wire_request(session.wire, "release", handle_named(1));
        wire_request(session.wire, "audit", NULL);
    }
    wire_request(session.wire, "release", handle_named(handle));
    wire_close(session.wire);
    child_resume(daemon->program->child);
    AWAIT(value_int(report(daemon, "stats", NULL), "pools.0.clients") == 0);
    assert_int_equal(report_count(daemon, "leak"), 0);
    assert_int_equal(report_count(daemon, "invalid_release"), 50);
    assert_in_range(json_array_size(report_events(daemon, "invalid_release")), 1, 25);
    daemon_stop(daemon);
}

/* Each request is an event, so the history shows in which order the requests were served. */
static void a_lone_request_does_not_wait_behind_a_pipeline(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, many_pools(300));
    struct wire *greedy = frames_session(daemon, "greedy").wire;
    struct wire *modest = frames_session(daemon, "modest").wire;
    child_pause(daemon->program->child);
    for (int i = 0; i < 50; i++) {
        wire_request(greedy, "clear_leaks", NULL);
        wire_send(greedy, value_of("[i,s,[]]", 2, "reload"));
    }
    uint32_t id = wire_request(modest, "clear_leaks", NULL);
    child_resume(daemon->program->child);
    wire_result(modest, id);
    json_t *event = value_only(value_select(report_events(daemon, "admin"), "client", "modest"));
    assert_in_range(value_int(event, "seq"), 1, 20);
    daemon_stop(daemon);
}

static void every_slot_of_a_crowd_that_dies_at_once_is_reported(void **mode)
{
    static struct wire *crowd[400];
    testing_need_fds(2 * COUNT_OF(crowd) + 100);
    struct daemon *daemon = frames_start(*mode, COUNT_OF(crowd), "");
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        struct session session = frames_session(daemon, "victim");
        session_take(session);
        crowd[i] = session.wire;
    }
    /* The leases outlast the sockets, so that all are found free in one round. */
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        require(shutdown(crowd[i]->socket, SHUT_RDWR) == 0);
    AWAIT(json_array_size(value_select(value_array(report(daemon, "clients", NULL), "clients"),
                                       "state", "lingering")) == COUNT_OF(crowd));
    child_pause(daemon->program->child);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        wire_close(crowd[i]);
    child_resume(daemon->program->child);
    AWAIT(frames_stat(daemon, "clients") == 0);
    assert_int_equal(report_count(daemon, "leak"), COUNT_OF(crowd));
    assert_length_at(report(daemon, "leaks", NULL), "leaks", COUNT_OF(crowd));
    assert_frames_drain(daemon, COUNT_OF(crowd));
    daemon_stop(daemon);
}

static size_t count_ended(struct wire **wires, size_t count)
{
    size_t ended = 0;
    for (size_t i = 0; i < count; i++)
        ended += is_readable(wires[i]->socket);
    return ended;
}

static void unfinished_requests_are_bounded_in_total(void **state)
{
    (void)state;
    static char start[60000] = "\x94\x00\x01\xa4ping\x91\x81\xa1x\xda\xfd\x00";
    static struct wire *wires[900];
    testing_need_fds(COUNT_OF(wires) + 100);
    struct daemon *daemon = frames_start("brokered", 4, "");
    struct user bystander = frames_open(daemon, "bystander");
    for (size_t i = 0; i < COUNT_OF(wires); i++) {
        wires[i] = wire_connect(daemon->socket);
        wire_send_bytes(wires[i], start, sizeof start);
    }
    size_t fitting = LIMIT_BUFFERED_BYTES / sizeof start;
    AWAIT(count_ended(wires, COUNT_OF(wires)) >= COUNT_OF(wires) - fitting);
    frames_cycle(bystander);
    assert_memory_within(daemon, (LIMIT_BUFFERED_BYTES >> 20) + 16);
    poold_disconnect(bystander.client);
    daemon_stop(daemon);
}

static void unread_descriptors_are_bounded(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, many_pools(40));
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", value_of("{s:i}", "version", 1));
    for (int i = 0; i < 40; i++)
        wire_request(wire, "open", value_of("{s:s}", "pool", text_of("p%d", i)));
    await_readable(wire->socket);
    assert_frames_drain(daemon, 4);

    child_pause(daemon->program->child);
    int replies = 0;
    for (; is_readable(wire->socket); replies++)
        assert_non_null(wire_receive(wire));
    assert_in_range(wire->fd_count, 1, LIMIT_UNREAD_FDS);
    child_resume(daemon->program->child);
    for (; replies < 40; replies++)
        assert_non_null(wire_receive(wire));
    daemon_stop(daemon);
}

static void batches_and_waits_are_bounded(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct session session = frames_session(daemon, "greedy");
    struct wire *wire = session.wire;
    json_t *too_many = value_of("{s:s,s:i}", "pool", "frames", "count", LIMIT_ACQUIRE_BATCH + 1);
    assert_text_at(wire_refused(wire, "acquire", too_many), "code", "limit");

    json_t *handles = value_of("[o]", wire_handle(session_take(session)));
    for (int i = 0; i < LIMIT_RELEASE_BATCH; i++)
        json_array_append_new(handles, json_integer(1));
    assert_text_at(wire_refused(wire, "release", value_of("{s:O}", "handles", handles)), "code",
                   "limit");

    json_t *for_ever = value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", -1);
    for (int i = 0; i < LIMIT_WAITS; i++)
        wire_request(wire, "acquire", for_ever);
    assert_text_at(wire_refused(wire, "acquire", for_ever), "code", "limit");
    wire_close(wire);
    AWAIT(frames_stat(daemon, "waiters") == 0 && frames_stat(daemon, "in_use") == 0);
    assert_frames_drain(daemon, 1);
    daemon_stop(daemon);
}

static void followers_are_bounded_too(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 1, "");
    struct wire *wire = wire_connect(daemon->socket);
    json_t *follow = value_of("{s:i}", "wait_ms", AWAIT_MS);
    for (int i = 0; i < LIMIT_WAITS; i++)
        wire_request(wire, "audit", follow);
    assert_text_at(wire_refused(wire, "audit", follow), "code", "limit");
    daemon_stop(daemon);
}

static void allow_few_descriptors(struct child *parent, void *context)
{
    (void)parent;
    (void)context;
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
}

static bool can_open(const struct daemon *daemon)
{
    poold_client *client = NULL;
    poold_pool *pool;
    int error = poold_connect(daemon->socket, "newcomer", &client);
    if (!error)
        error = poold_open(client, "frames", &pool);
    if (error && error != POOLD_E_LIMIT && error != POOLD_E_SYSTEM)
        FAIL("a newcomer was told: %s", poold_last_error());
    poold_disconnect(client);
    return !error;
}

static void running_out_of_descriptors_turns_away_only_newcomers(void **mode)
{
    struct daemon *daemon = daemon_new(frames_config(*mode, 4, ""));
    daemon_launch(daemon, allow_few_descriptors, NULL);
    struct user bystander = frames_open(daemon, "bystander");
    struct child *victim = frames_holder(daemon, "victim", 3);
    struct wire *crowd[100];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = wire_connect(daemon->socket);
    AWAIT(is_readable(crowd[95]->socket));
    assert_contains(CTL_TEXT(daemon, "clients"), "bystander");
    CTL_TEXT(daemon, "reload");
    json_t *error = wire_error(crowd[99], UINT32_MAX);
    assert_contains(value_text(error, "message"), "descriptors");
    assert_null(wire_receive(crowd[99]));
    assert_false(can_open(daemon));
    AWAIT(procfs_state(daemon->pid) == 'S');

    /* Reclaim needs no new descriptor. */
    child_kill(victim);
    poold_slot slots[4];
    assert_ok(poold_acquire_many(bystander.pool, slots, 4, AWAIT_MS));
    assert_ok(poold_release_many(bystander.client, slots, 4));
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        wire_close(crowd[i]);
    AWAIT(can_open(daemon));
    poold_disconnect(bystander.client);
    daemon_stop(daemon);
}

static json_t *hello_from(const char *name)
{
    return value_of("{s:i,s:s}", "version", 1, "name", name);
}

/* Returns the last connection that was let in. */
static struct wire *use_up_descriptors(const struct daemon *daemon)
{
    for (struct wire *last = NULL, *wire;; last = wire) {
        wire = wire_connect(daemon->socket);
        wire_request(wire, "hello", hello_from("program"));
        if (value_find(wire_receive(wire), "2.message")) {
            wire_close(wire);
            return last;
        }
    }
}

static void an_administrator_who_gets_the_last_descriptor_is_served(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    daemon_launch(daemon, allow_few_descriptors, NULL);
    const void *mark = testing_mark();
    wire_close(use_up_descriptors(daemon));
    poold_client *client = NULL;
    AWAIT(poold_connect(daemon->socket, "program", &client) == 0);
    poold_disconnect(client);
    testing_rewind(mark); /* the sanitizers need descriptors at the daemon's exit */
    AWAIT(can_open(daemon));
    daemon_stop(daemon);
}

static void a_reload_has_descriptors_whoever_comes_and_goes(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_new(frames_config("direct", 4, ""));
    daemon_launch(daemon, allow_few_descriptors, NULL);
    const void *mark = testing_mark();
    use_up_descriptors(daemon);
    struct wire *tools[5];
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        tools[i] = wire_connect(daemon->socket);
        wire_call(tools[i], "hello", hello_from("poolctl"));
    }
    for (int round = 0; round < 20; round++) {
        struct wire *newcomers[8];
        wire_request(tools[0], "reload", NULL);
        for (size_t i = 0; i < COUNT_OF(newcomers); i++)
            newcomers[i] = wire_connect(daemon->socket);
        const char *refusal = json_string_value(value_find(wire_receive(tools[0]), "2.message"));
        assert_string_equal(refusal ? refusal : "", "");
        for (size_t i = 0; i < COUNT_OF(newcomers); i++)
            wire_close(newcomers[i]);
    }
    testing_rewind(mark); /* the sanitizers need descriptors at the daemon's exit */
    AWAIT(can_open(daemon));
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_client_that_reads_no_replies_is_only_held_back),
        TEST(a_client_may_vanish_with_replies_unread),
        TEST(a_client_that_has_gone_gets_its_releases_but_no_reports),
        TEST(a_lone_request_does_not_wait_behind_a_pipeline),
        TEST_WITH(every_slot_of_a_crowd_that_dies_at_once_is_reported, "brokered"),
        TEST(unfinished_requests_are_bounded_in_total),
        TEST(unread_descriptors_are_bounded),
        TEST_BOTH_MODES(batches_and_waits_are_bounded),
        TEST(followers_are_bounded_too),
        TEST_BOTH_MODES(running_out_of_descriptors_turns_away_only_newcomers),
        TEST(an_administrator_who_gets_the_last_descriptor_is_served),
        TEST(a_reload_has_descriptors_whoever_comes_and_goes),
    };
    return RUN_TESTS(tests, argc, argv);
}
