/* Tests the protocol's reference page point by point, over a raw connection. */
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "proto/wire/limits.h"
#include "tests/support/frames_fixture.h"

#define assert_refused(wire, method, arguments, code) \
    assert_text_at(wire_refused(wire, method, arguments), "code", code)

static json_t *waiting(int timeout_ms)
{
    return value_of("{s:s,s:i}", "pool", "frames", "timeout_ms", timeout_ms);
}

static void stats_needs_no_greeting_and_matches_the_librarys_json(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct wire *wire = wire_connect(daemon->socket);
    json_t *stats = wire_call(wire, "stats", NULL);
    assert_true(json_equal(value_find(stats, "pools.0"), report_pool(daemon, "frames")));
    assert_text_at(stats, "daemon.version", POOLD_VERSION);
    assert_int_at(wire_call(wire, "ping", NULL), "protocol", PROTOCOL_VERSION);
    daemon_stop(daemon);
}

static void hello_comes_first_and_once(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct wire *wire = wire_connect(daemon->socket);
    assert_refused(wire, "open", frames_named(), "invalid");
    assert_refused(wire, "acquire", frames_named(), "invalid");
    assert_refused(wire, "hello", NULL, "invalid");
    json_t *hello = wire_call(wire, "hello", value_of("{s:i}", "version", 1));
    assert_int_at(hello, "version", 1);
    assert_text_at(hello, "daemon_version", POOLD_VERSION);
    assert_refused(wire, "hello", value_of("{s:i}", "version", 1), "invalid");
    assert_refused(wire, "acquire", frames_named(), "invalid");

    wire_call(wire, "open", frames_named());
    json_t *client = value_only(value_array(wire_call(wire, "clients", NULL), "clients"));
    assert_int_at(client, "id", value_int(hello, "client_id"));
    assert_text_at(client, "name", "test_protocol");
    daemon_stop(daemon);
}

static void versions_are_agreed_or_the_error_names_both(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    json_t *newer = value_of("{s:i}", "version", 77);
    json_t *error = wire_refused(wire_connect(daemon->socket), "hello", newer);
    assert_text_at(error, "code", "version");
    assert_contains(value_text(error, "message"), "77");
    assert_contains(value_text(error, "message"), text_of("%d", PROTOCOL_VERSION));

    json_object_set_new(newer, "min_version", json_integer(1));
    assert_int_at(wire_call(wire_connect(daemon->socket), "hello", newer), "version",
                  PROTOCOL_VERSION);
    daemon_stop(daemon);
}

static void a_session_maps_acquires_and_releases(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct session session = frames_session(daemon, "script");
    json_t *opened = session.opened;
    assert_text_at(opened, "pool", "frames");
    assert_text_at(opened, "mode", *mode);
    assert_int_at(opened, "slot_size", FRAME_SIZE);
    assert_string_equal(value_dump(value_array(opened, "fds")), "[\"slots\"]");
    assert_int_equal(session.wire->fd_count, 1);
    assert_true(value_int(opened, "map_size") >=
                value_int(opened, "stride") * value_int(opened, "reserve"));
    unsigned char *base = session_map(session);

    json_t *granted =
        wire_call(session.wire, "acquire",
                  value_of("{s:O,s:i}", "pool", value_find(opened, "pool_id"), "count", 4));
    assert_int_at(granted, "size", FRAME_SIZE);
    json_t *handles = value_of("[]");
    for (int i = 0; i < 4; i++) {
        json_t *slot = json_array_get(value_array(granted, "slots"), (size_t)i);
        memset(base + value_int(slot, "offset"), 's', FRAME_SIZE);
        json_array_append_new(handles, wire_handle((uint64_t)value_int(slot, "handle")));
    }
    assert_refused(session.wire, "acquire", frames_named(), "exhausted");
    assert_refused(session.wire, "close", frames_named(), "busy");
    assert_int_at(wire_call(session.wire, "release", value_of("{s:O}", "handles", handles)),
                  "released", 4);
    wire_call(session.wire, "close", frames_named());
    assert_refused(session.wire, "acquire", frames_named(), "invalid");
    munmap(base, (size_t)value_int(opened, "map_size"));
    assert_frames_drain(daemon, 4);
    daemon_stop(daemon);
}

static void release_tries_every_handle_and_lists_the_refused(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 4, "");
    struct session session = frames_session(daemon, "script");
    poold_handle foreign = session_take(frames_session(daemon, "other"));
    poold_handle first = session_take(session), second = session_take(session);
    json_t *error =
        wire_refused(session.wire, "release",
                     value_of("{s:[o,o,o,i,o]}", "handles", wire_handle(first),
                              wire_handle(foreign), wire_handle(first), 0, wire_handle(second)));
    assert_text_at(error, "code", "not_owner");
    assert_int_at(error, "released", 2);
    assert_length_at(error, "refused", 3);
    assert_int_at(error, "refused.0.handle", foreign);
    assert_text_at(error, "refused.1.code", "double_release");
    assert_text_at(error, "refused.2.code", "invalid");

    wire_call(session.wire, "acquire", value_of("{s:s,s:i}", "pool", "frames", "count", 3));
    assert_refused(session.wire, "release", handle_named(first), "stale");
    assert_refused(session.wire, "keep", handle_named(foreign), "not_owner");
    daemon_stop(daemon);
}

static void a_waiting_request_lets_later_ones_pass(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct session session = frames_session(daemon, "script");
    struct wire *wire = session.wire;
    poold_handle handle = session_take(session);
    wire_call(wire, "keep", handle_named(handle));
    uint32_t patient = wire_request(wire, "acquire", waiting(-1));
    assert_refused(wire, "acquire", waiting(30), "exhausted");
    assert_refused(wire, "acquire",
                   value_of("{s:s,s:b,s:i}", "pool", "frames", "try", 1, "timeout_ms", -1),
                   "exhausted");
    wire_send(wire, value_of("[i,s,[O]]", 2, "release", handle_named(handle)));
    assert_length_at(wire_result(wire, patient), "slots", 1);
    daemon_stop(daemon);
}

static void protocol_waiters_are_served_in_order(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct session sessions[5];
    uint32_t ids[5];
    for (int i = 0; i < 5; i++) {
        sessions[i] = frames_session(daemon, "script");
        ids[i] = wire_request(sessions[i].wire, "acquire", waiting(-1));
        AWAIT(frames_stat(daemon, "waiters") == i && frames_stat(daemon, "in_use") == 1);
    }
    for (int i = 0; i < 5; i++) {
        int64_t handle = value_int(wire_result(sessions[i].wire, ids[i]), "slots.0.handle");
        wire_call(sessions[i].wire, "release", handle_named((poold_handle)handle));
    }
    daemon_stop(daemon);
}

static void cancel(struct wire *wire, uint32_t id)
{
    wire_send(wire, value_of("[i,s,[{s:s,s:i}]]", 2, "cancel", "pool", "frames", "id", (int)id));
}

static void cancel_ends_a_wait_or_undoes_its_grant(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct session session = frames_session(daemon, "script");
    poold_handle kept = session_take(session);
    session_take(session);
    uint32_t granted = session.wire->last_id;
    uint32_t pending = wire_request(session.wire, "acquire", waiting(-1));
    cancel(session.wire, pending);
    assert_text_at(wire_error(session.wire, pending), "code", "interrupted");

    cancel(session.wire, granted);
    cancel(session.wire, 9999);
    assert_int_at(wire_call(session.wire, "stats", NULL), "pools.0.in_use", 1);
    /* Cancelling again must not free the slot under its next holder. */
    session_take(session);
    cancel(session.wire, granted);
    assert_int_at(wire_call(session.wire, "stats", NULL), "pools.0.in_use", 2);
    wire_call(session.wire, "release", handle_named(kept));
    daemon_stop(daemon);
}

static void unknown_keys_and_nil_arguments_are_ignored(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("brokered", 4, "");
    struct session session = frames_session(daemon, "script");
    json_t *arguments = value_of("{s:s,s:n,s:n,s:{s:[i,f,b]}}", "pool", "frames", "count", "site",
                                 "from_the_future", "list", 1, 2.5, 1);
    assert_length_at(wire_call(session.wire, "acquire", arguments), "slots", 1);
    daemon_stop(daemon);
}

static void every_id_is_echoed_and_a_notification_gets_no_reply(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct wire *wire = wire_connect(daemon->socket);
    wire_send(wire, value_of("[i,s,[]]", 2, "ping"));
    wire_send(wire, value_of("[i,s,[]]", 2, "frobnicate"));
    static const uint32_t ids[] = {0, 127, 128, 65536, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        wire_send(wire, value_of("[i,I,s,[]]", 0, (json_int_t)ids[i], "ping"));
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_at(wire_result(wire, ids[i]), "pid", daemon->pid);
    daemon_stop(daemon);
}

static void a_request_may_arrive_byte_by_byte(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct wire *slow = wire_connect(daemon->socket), *other = wire_connect(daemon->socket);
    static const char request[] = "\x94\x00\xcd\x01\x00\xd9\x05stats\x91\x81\xa4pool\xa6"
                                  "frames";
    for (size_t i = 0; i < sizeof request - 1; i++) {
        assert_true(wire_send_bytes(slow, &request[i], 1));
        wire_call(other, "ping", NULL);
    }
    assert_text_at(wire_result(slow, 256), "pools.0.name", "frames");
    daemon_stop(daemon);
}

/* The client behaves as `printf ... | nc -U` does. */
static void a_client_that_has_finished_writing_gets_its_replies(void **state)
{
    (void)state;
    struct daemon *daemon = frames_start("direct", 4, "");
    struct wire *wire = wire_connect(daemon->socket);
    child_pause(daemon->program->child);
    uint32_t id = wire_request(wire, "stats", NULL);
    require(shutdown(wire->socket, SHUT_WR) == 0);
    child_resume(daemon->program->child);
    assert_length_at(wire_result(wire, id), "pools", 1);
    assert_null(wire_receive(wire));
    daemon_stop(daemon);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(stats_needs_no_greeting_and_matches_the_librarys_json),
        TEST(hello_comes_first_and_once),
        TEST(versions_are_agreed_or_the_error_names_both),
        TEST_BOTH_MODES(a_session_maps_acquires_and_releases),
        TEST_BOTH_MODES(release_tries_every_handle_and_lists_the_refused),
        TEST_BOTH_MODES(a_waiting_request_lets_later_ones_pass),
        TEST_BOTH_MODES(protocol_waiters_are_served_in_order),
        TEST_BOTH_MODES(cancel_ends_a_wait_or_undoes_its_grant),
        TEST(unknown_keys_and_nil_arguments_are_ignored),
        TEST(every_id_is_echoed_and_a_notification_gets_no_reply),
        TEST(a_request_may_arrive_byte_by_byte),
        TEST(a_client_that_has_finished_writing_gets_its_replies),
    };
    return RUN_TESTS(tests, argc, argv);
}
