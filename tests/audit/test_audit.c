/* Tests the history of audit events: its filters, following it, its size limit, and event
 * storms. */
#include <string.h>
#include <time.h>

#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

static json_t *events(const struct daemon *daemon, const json_t *filters)
{
    return value_array(report(daemon, "audit", filters), "events");
}

static void release_twice(struct user user)
{
    assert_error(poold_release(user.client, frames_cycle(user)), POOLD_E_DOUBLE_RELEASE);
}

static int64_t unix_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void events_are_filtered_by_pool_client_and_kind(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "[pool other]\nslot_size = 1\nslots = 1");
    struct user capture = frames_open(daemon, "capture"), encode = frames_open(daemon, "encode");
    struct user elsewhere = {.client = encode.client};
    assert_ok(poold_open(encode.client, "other", &elsewhere.pool));
    release_twice(capture);
    release_twice(encode);
    release_twice(elsewhere);
    assert_error(poold_release(capture.client, 0), POOLD_E_INVALID);

    assert_length_at(events(daemon, NULL), "", 4);
    assert_length_at(events(daemon, frames_named()), "", 2);
    assert_length_at(events(daemon, value_of("{s:s}", "client", "encode")), "", 2);
    assert_length_at(events(daemon, value_of("{s:s}", "client", "enc")), "", 0);
    assert_length_at(events(daemon, value_of("{s:s}", "event", "double_release")), "", 3);
    char *id = handle_text(poold_client_id(capture.client));
    json_t *event =
        value_only(events(daemon, value_of("{s:s,s:s}", "client", id, "event", "invalid_release")));
    assert_text_at(event, "client", "capture");
    assert_true(json_is_null(value_find(event, "pool")));
    poold_disconnect(capture.client);
    poold_disconnect(encode.client);
    daemon_stop(daemon);
}

static void events_have_a_time_and_a_sequence_to_filter_by(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user early = frames_open(daemon, "early"), late = frames_open(daemon, "late");
    int64_t start = unix_ms();
    release_twice(early);
    json_t *first = report(daemon, "audit", NULL);
    int64_t between = unix_ms() + 1;
    AWAIT(unix_ms() > between + 100);
    release_twice(late);

    struct tm parts = {0};
    const char *time = value_text(first, "events.0.time");
    assert_non_null(strptime(time, "%Y-%m-%dT%H:%M:%S", &parts));
    assert_int_equal(time[strlen(time) - 1], 'Z');
    assert_in_range(timegm(&parts), start / 1000 - 1, between / 1000);

    json_t *since = value_only(events(daemon, value_of("{s:I}", "since_ms", (json_int_t)between)));
    assert_text_at(since, "client", "late");
    json_t *after =
        value_only(events(daemon, value_of("{s:O}", "after", value_find(first, "next"))));
    assert_text_at(after, "client", "late");
    assert_true(value_int(after, "seq") > value_int(first, "events.0.seq"));
    poold_disconnect(early.client);
    poold_disconnect(late.client);
    daemon_stop(daemon);
}

static void a_follower_is_answered_by_the_first_matching_event(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "user");
    struct wire *follower = wire_connect(daemon->socket);
    uint32_t id = wire_request(
        follower, "audit", value_of("{s:s,s:i}", "event", "double_release", "wait_ms", AWAIT_MS));
    assert_error(poold_release(user.client, 0), POOLD_E_INVALID);
    assert_int_equal(report_count(daemon, "invalid_release"), 1);
    wire_call(follower, "ping", NULL);

    release_twice(user);
    json_t *event = value_only(value_array(wire_result(follower, id), "events"));
    assert_text_at(event, "event", "double_release");
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_follower_may_time_out_leave_or_be_left_waiting(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 2, "");
    int64_t start = now_ms();
    assert_length_at(events(daemon, value_of("{s:i}", "wait_ms", 100)), "", 0);
    assert_true(now_ms() - start >= 98);

    struct wire *leaver = wire_connect(daemon->socket), *stayer = wire_connect(daemon->socket);
    wire_request(leaver, "audit", value_of("{s:i}", "wait_ms", AWAIT_MS));
    wire_call(leaver, "ping", NULL);
    wire_close(leaver);
    frames_misuse_variously(daemon, "noisy", 1);
    wire_request(stayer, "audit", value_of("{s:s,s:i}", "event", "leak", "wait_ms", AWAIT_MS));
    wire_call(stayer, "ping", NULL);
    daemon_stop(daemon);
}

static void a_storm_is_coalesced_and_its_count_is_exact(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "stormy");
    int storm = strcmp(*mode, "direct") == 0 ? 500000 : 5000;
    for (int i = 0; i < storm; i++)
        release_twice(user);
    assert_int_equal(report_count(daemon, "double_release"), storm);
    assert_int_equal(frames_stat(daemon, "events.double_release"), storm);
    json_t *coalesced = report_events(daemon, "double_release");
    assert_int_equal(total_count(coalesced), storm);
    assert_in_range(json_array_size(coalesced), 1, 200);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void a_follower_of_a_storm_sees_every_count_once(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "stormy");
    json_t *cursor = value_of("{s:i}", "after", 0);
    int64_t seen = 0;
    for (int burst = 0; burst < 10; burst++) {
        for (int i = 0; i < 50; i++)
            release_twice(user);
        json_t *page = report(daemon, "audit", cursor);
        seen += total_count(value_array(page, "events"));
        json_object_set(cursor, "after", value_find(page, "next"));
    }
    assert_int_equal(seen, 500);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void misuse_widely_and_die(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "stormy");
    child_post(parent, 0);
    child_take(parent);
    for (int i = 0; i < 20000; i++)
        poold_release_at(user.client, frames_cycle(user), poold_site_of("a.c", 1 + i % 900, "f"));
}

static void counts_stay_exact_when_the_daemon_cannot_keep_up(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 2, "");
    struct child *child = child_start(misuse_widely_and_die, daemon);
    child_take(child);
    child_pause(daemon->program->child);
    child_post(child, 0);
    child_join(child);
    child_resume(daemon->program->child);
    assert_int_equal(report_count(daemon, "double_release"), 20000);
    assert_int_equal(frames_stat(daemon, "events.double_release"), 20000);
    assert_int_equal(total_count(report_events(daemon, "double_release")), 20000);
    daemon_stop(daemon);
}

static void the_history_is_bounded_and_says_what_it_lost(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 2, "");
    json_t *from_the_first = value_of("{s:i,s:s}", "after", 1, "event", "leak");
    int made = 0;
    while (value_int(report(daemon, "audit", from_the_first), "missed") == 0 || made < 20000) {
        assert_in_range(made, 0, 100000);
        frames_misuse_variously(daemon, "noisy", 1000);
        made += 1000;
    }
    assert_int_equal(report_count(daemon, "double_release"), made);
    if (!TESTING_ASAN)
        assert_in_range(procfs_status(daemon->pid, "RssAnon"), 0, 8192);

    json_t *kept = report_events(daemon, NULL);
    size_t count = json_array_size(kept);
    assert_in_range(count, 500, made - 1);
    for (size_t i = 0; i < count; i++)
        assert_int_at(json_array_get(kept, i), "seq", made - count + 1 + i);
    assert_int_at(report(daemon, "audit", from_the_first), "missed", made - count - 1);
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(events_are_filtered_by_pool_client_and_kind),
        TEST_BOTH_MODES(events_have_a_time_and_a_sequence_to_filter_by),
        TEST_BOTH_MODES(a_follower_is_answered_by_the_first_matching_event),
        TEST(a_follower_may_time_out_leave_or_be_left_waiting),
        TEST_BOTH_MODES(a_storm_is_coalesced_and_its_count_is_exact),
        TEST_BOTH_MODES(a_follower_of_a_storm_sees_every_count_once),
        TEST(counts_stay_exact_when_the_daemon_cannot_keep_up),
        TEST(the_history_is_bounded_and_says_what_it_lost),
    };
    return RUN_TESTS(tests, argc, argv);
}
