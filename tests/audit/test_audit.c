/* Tests the history of audit events: its filters, following it, its size limit, and event
 * storms. */
#include <signal.h>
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

static void a_flood_pushes_out_only_its_own_kind(void **state)
{
    (void)state;
    struct daemon *daemon = daemon_start_supervised("%s", frames_config("direct", 2, ""));
    struct wire *wire = frames_session(daemon, "quiet").wire;
    wire_refused(wire, "release", handle_named(1));
    for (int i = 0; i < 3; i++)
        frames_misuse_variously(daemon, "noisy", 1000);
    for (int round = 0; round < 2; round++) {
        assert_int_at(value_only(report_events(daemon, "invalid_release")), "seq", 1);
        int64_t seen = 0, missed = 0;
        json_t *cursor = value_of("{s:i}", "after", 0), *page;
        do {
            page = report(daemon, "audit", cursor);
            seen += (int64_t)value_length(page, "events");
            missed += value_int(page, "missed");
            json_object_set(cursor, "after", value_find(page, "next"));
        } while (value_bool(page, "more"));
        assert_true(missed > 0);
        assert_int_equal(seen + missed, 3001);
        daemon_restart(daemon, SIGKILL);
    }
    daemon_stop(daemon);
}

static void offer_in_vain(struct user user, int line)
{
    poold_slot slot;
    poold_handle ticket;
    assert_ok(poold_acquire(user.pool, &slot, AWAIT_MS));
    assert_ok(
        poold_offer_at(user.client, slot.handle, 1, &ticket, poold_site_of("a.c", line, "f")));
}

static void equal_unclaimed_offers_are_coalesced(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "offer_ttl = 1ms");
    struct user user = frames_open(daemon, "offerer");
    for (int i = 0; i < 100; i++)
        offer_in_vain(user, 1);
    AWAIT(report_count(daemon, "unclaimed") == 100);
    json_t *coalesced = report_events(daemon, "unclaimed");
    assert_int_equal(total_count(coalesced), 100);
    assert_in_range(json_array_size(coalesced), 1, 50);
    for (size_t i = 0; i < json_array_size(coalesced); i++) {
        json_t *event = json_array_get(coalesced, i);
        assert_int_at(event, "bytes", value_int(event, "count") * FRAME_SIZE);
    }
    json_t *leak = value_only(value_array(report(daemon, "leaks", NULL), "leaks"));
    assert_int_at(leak, "count", 100);
    assert_int_at(leak, "bytes", 100 * FRAME_SIZE);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

static void unclaimed_offers_do_not_push_out_a_leak(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 64, "offer_ttl = 1ms");
    child_kill(frames_holder(daemon, "victim", 1));
    AWAIT(report_count(daemon, "leak") == 1);
    struct user user = frames_open(daemon, "offerer");
    for (int line = 1; line <= 3000; line++)
        offer_in_vain(user, line);
    AWAIT(report_count(daemon, "unclaimed") == 3000);
    json_t *leaks = report(daemon, "leaks", NULL);
    assert_true(value_int(leaks, "forgotten") > 0);
    assert_length_at(value_select(value_array(leaks, "leaks"), "reason", "died"), "", 1);
    assert_length_at(report_events(daemon, "leak"), "", 1);
    poold_disconnect(user.client);
    daemon_stop(daemon);
}

/* Pools and clients are both numbered from 1, so their numbers must not be mixed up in a key. */
static void events_of_different_pools_and_clients_are_not_coalesced(void **state)
{
    (void)state;
    char *config = "";
    for (int i = 0; i < 8; i++)
        config = text_of("%s[pool p%d]\nslot_size = 1\nslots = 1\nmode = brokered\n", config, i);
    struct daemon *daemon = frames_start("brokered", 1, config);
    for (int client = 0; client < 8; client++) {
        struct wire *wire = frames_session(daemon, "late").wire;
        for (int i = 0; i < 8; i++) {
            json_t *pool = value_of("{s:s}", "pool", text_of("p%d", i));
            wire_call(wire, "open", pool);
            if (client == 0)
                wire_call(wire, "acquire", pool);
            wire_refused(wire, "acquire", pool);
        }
    }
    json_t *all = report_events(daemon, "exhausted");
    for (int i = 0; i < 8; i++)
        assert_int_equal(total_count(value_select(all, "pool", text_of("p%d", i))), 8);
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
        TEST(a_flood_pushes_out_only_its_own_kind),
        TEST_BOTH_MODES(equal_unclaimed_offers_are_coalesced),
        TEST(unclaimed_offers_do_not_push_out_a_leak),
        TEST(events_of_different_pools_and_clients_are_not_coalesced),
    };
    return RUN_TESTS(tests, argc, argv);
}
