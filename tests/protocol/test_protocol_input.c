/* Tests that malformed input costs its sender an error or its connection, and harms nobody else. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/wire/limits.h"
#include "tests/support/frames_fixture.h"
#include "tests/support/procfs.h"

struct fixture {
    struct daemon *daemon;
    struct user bystander;
    poold_slot held;
};

static struct fixture fixture_start(void)
{
    struct fixture fixture = {.daemon = frames_start("brokered", 64, "")};
    fixture.bystander = frames_open(fixture.daemon, "bystander");
    fixture.held = frames_take(fixture.bystander, 'b');
    return fixture;
}

static void fixture_finish(struct fixture fixture)
{
    frames_cycle(fixture.bystander);
    assert_filled(&fixture.held, 'b');
    assert_ok(poold_release(fixture.bystander.client, fixture.held.handle));
    poold_disconnect(fixture.bystander.client);
    if (!TESTING_ASAN)
        assert_in_range(procfs_status(fixture.daemon->pid, "VmHWM"), 0, 16384);
    assert_ledgers_sound(fixture.daemon);
    daemon_stop(fixture.daemon);
}

static void assert_disconnected(struct wire *wire, const char *code, const char *what)
{
    json_t *last_words = wire_receive(wire);
    const char *found = json_string_value(value_find(last_words, "2.code"));
    if (!found || strcmp(found, code) != 0 || value_int(last_words, "1") != UINT32_MAX)
        FAIL("%s: expected the error %s, got %s", what, code, value_dump(last_words));
    assert_null(wire_receive(wire));
    wire_close(wire);
}

#define BYTES(text) text, sizeof(text) - 1

static void what_is_no_request_ends_the_connection(void **state)
{
    (void)state;
    static const struct {
        const char *what, *code, *bytes;
        size_t size;
    } inputs[] = {
        {"text", "protocol", BYTES("GET / HTTP/1.1\r\n\r\n")},
        {"a reserved byte", "protocol", BYTES("\xc1")},
        {"nil", "protocol", BYTES("\xc0")},
        {"a map", "protocol", BYTES("\x80")},
        {"an empty array", "protocol", BYTES("\x90")},
        {"a reply", "protocol", BYTES("\x94\x01\x01\xc0\x80")},
        {"an unknown kind", "protocol", BYTES("\x94\x07\x01\xa4ping\x90")},
        {"too few fields", "protocol", BYTES("\x93\x00\x01\xa4ping")},
        {"too many fields", "protocol", BYTES("\x95\x00\x01\xa4ping\x90\x90")},
        {"a negative id", "protocol", BYTES("\x94\x00\xff\xa4ping\x90")},
        {"a 33-bit id", "protocol", BYTES("\x94\x00\xcf\0\0\0\1\0\0\0\0\xa4ping\x90")},
        {"a vast array", "limit", BYTES("\xdd\xff\xff\xff\xff")},
        {"a vast map", "limit", BYTES("\x94\x00\x01\xa4ping\x91\xdf\xff\xff\xff\xff")},
        {"a vast string", "limit", BYTES("\x94\x00\x01\xdb\xff\xff\xff\xff")},
        {"vast bytes", "limit", BYTES("\x94\x00\x01\xa4ping\x91\xc6\x7f\xff\xff\xff")},
        {"a vast extension", "limit", BYTES("\x94\x00\x01\xa4ping\x91\xc9\xff\xff\xff\xff\x01")},
        {"deep nesting", "limit",
         BYTES("\x94\x00\x01\xa4ping\x91\x91\x91\x91\x91\x91\x91\x91\x91")},
    };
    struct fixture fixture = fixture_start();
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        struct wire *wire = wire_connect(fixture.daemon->socket);
        wire_send_bytes(wire, inputs[i].bytes, inputs[i].size);
        assert_disconnected(wire, inputs[i].code, inputs[i].what);
        frames_cycle(fixture.bystander);
    }
    fixture_finish(fixture);
}

static json_t *padded(size_t bytes)
{
    return value_of("{s:s}", "padding", text_of("%*s", (int)bytes, ""));
}

static json_t *with_keys(int count)
{
    json_t *map = value_of("{}");
    for (int i = 0; i < count; i++)
        json_object_set_new(map, text_of("key%d", i), json_integer(i));
    return map;
}

/* The message, its parameters and their map are three levels already. */
static json_t *nested(int depth)
{
    json_t *value = value_of("i", 1);
    for (int level = 3; level < depth; level++)
        value = value_of("[O]", value);
    return value_of("{s:O}", "nested", value);
}

static void message_limits_are_exactly_as_stated(void **state)
{
    (void)state;
    const size_t envelope = 21;
    const struct {
        const char *what;
        json_t *within, *beyond;
    } limits[] = {
        {"size", padded(LIMIT_REQUEST_BYTES - envelope),
         padded(LIMIT_REQUEST_BYTES - envelope + 1)},
        {"keys", with_keys(LIMIT_KEYS), with_keys(LIMIT_KEYS + 1)},
        {"depth", nested(LIMIT_DEPTH), nested(LIMIT_DEPTH + 1)},
    };
    struct fixture fixture = fixture_start();
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct wire *wire = wire_connect(fixture.daemon->socket);
        wire_call(wire, "ping", limits[i].within);
        wire_request(wire, "ping", limits[i].beyond);
        assert_disconnected(wire, "limit", limits[i].what);
    }
    fixture_finish(fixture);
}

static void a_bad_argument_is_an_error_that_names_it(void **state)
{
    (void)state;
    static const char *const requests[][3] = {
        {"open", "pool", "{}"},
        {"open", "pool", "{'pool': ['frames']}"},
        {"acquire", "pool", "{'pool': 1.5}"},
        {"acquire", "count", "{'pool': 'frames', 'count': '2'}"},
        {"acquire", "count", "{'pool': 'frames', 'count': -1}"},
        {"acquire", "timeout_ms", "{'pool': 'frames', 'timeout_ms': true}"},
        {"acquire", "timeout_ms", "{'pool': 'frames', 'timeout_ms': -2}"},
        {"acquire", "try", "{'pool': 'frames', 'try': 'yes'}"},
        {"acquire", "site", "{'pool': 'frames', 'site': 'a.py:1'}"},
        {"acquire", "line", "{'pool': 'frames', 'site': {'file': 'a.py', 'line': 'one'}}"},
        {"release", "handle", "{}"},
        {"release", "handle", "{'handle': 1.5}"},
        {"release", "handles", "{'handles': 5}"},
        {"release", "handles", "{'handles': [[]]}"},
        {"keep", "handle", "{'handle': {}}"},
        {"cancel", "id", "{'pool': 'frames', 'id': 'last'}"},
        {"stats", "pool", "{'pool': false}"},
        {"audit", "after", "{'after': 'x'}"},
        {"audit", "event", "{'event': 3}"},
        {"leaks", "older_than_ms", "{'older_than_ms': -5}"},
        {"slots", "start", "{'pool': 'frames', 'start': -1}"},
        {"inspect", "handle", "{'handle': []}"},
    };
    struct fixture fixture = fixture_start();
    struct wire *wire = frames_session(fixture.daemon, "clumsy").wire;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        char *json = text_of("%s", requests[i][2]);
        for (char *quote; (quote = strchr(json, '\''));)
            *quote = '"';
        json_t *error = wire_refused(wire, requests[i][0], value_parse(json));
        assert_text_at(error, "code", "invalid");
        assert_contains(value_text(error, "message"), requests[i][1]);
    }
    assert_int_equal(frames_stat(fixture.daemon, "in_use"), 1);
    fixture_finish(fixture);
}

static void odd_requests_are_refused_and_the_connection_goes_on(void **state)
{
    (void)state;
    struct fixture fixture = fixture_start();
    struct wire *wire = frames_session(fixture.daemon, "odd").wire;
    json_t *error = wire_refused(wire, "frobnicate", NULL);
    assert_text_at(error, "code", "unknown_method");
    assert_contains(value_text(error, "message"), "frobnicate");
    assert_text_at(wire_refused(wire, "open", value_of("{s:s}", "pool", "x")), "code", "not_found");
    assert_text_at(wire_refused(wire, "stats", value_of("i", 5)), "code", "invalid");

    json_t *with_nul = value_of("{s:s#}", "pool", "frames\0x", 8);
    assert_text_at(wire_refused(wire, "stats", with_nul), "code", "invalid");
    wire_send_bytes(wire, BYTES("\x94\x00\x63\xa5stats\x91\x82\xa4pool\xa1x\xa4pool\xa1y"));
    assert_text_at(wire_error(wire, 99), "code", "invalid");
    wire_send_bytes(wire, BYTES("\x94\x00\x64\xa6ping\0x\x90"));
    wire_error(wire, 100);
    wire_send(wire, value_of("[i,i,i,[]]", 0, 101, 5));
    assert_text_at(wire_error(wire, 101), "code", "invalid");
    wire_call(wire, "ping", NULL);
    fixture_finish(fixture);
}

static void send_with_descriptors(struct wire *wire, int fd, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(200 * sizeof(int))] = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){BYTES("\x94\x00\x01\xa4ping\x90")},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_SPACE(count * sizeof(int)),
    };
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof(int)),
                               .cmsg_level = SOL_SOCKET,
                               .cmsg_type = SCM_RIGHTS};
    for (size_t i = 0; i < count; i++)
        memcpy(CMSG_DATA(header) + i * sizeof fd, &fd, sizeof fd);
    require(sendmsg(wire->socket, &message, MSG_NOSIGNAL) > 0);
}

static void stray_descriptors_end_the_connection_and_are_closed(void **state)
{
    (void)state;
    struct fixture fixture = fixture_start();
    int ends[2];
    require(pipe(ends) == 0);
    for (size_t count = 1; count <= 200; count += 199) {
        struct wire *wire = wire_connect(fixture.daemon->socket);
        send_with_descriptors(wire, ends[1], count);
        assert_disconnected(wire, "protocol", "descriptors");
    }
    /* The pipe ends only if the daemon has kept no copy. */
    close(ends[1]);
    await_readable(ends[0]);
    close(ends[0]);
    fixture_finish(fixture);
}

static const char valid_requests[] =
    "\x94\x00\x0a\xa7"
    "acquire\x91\x84\xa4pool\xa6"
    "frames\xa5"
    "count\x02\xaatimeout_ms\x00\xa4site\x82\xa4"
    "file\xa1x\xa4line\x01"
    "\x94\x00\x0b\xa7release\x91\x81\xa7handles\x92\x01\xcf\x00\x10\0\0\0\0\0\x01"
    "\x93\x02\xa6"
    "cancel\x91\x82\xa2id\x0a\xa4pool\xa6"
    "frames";

static void send_and_read_to_the_end(const struct fixture *fixture, const char *bytes, size_t size)
{
    struct wire *wire = frames_session(fixture->daemon, "mangler").wire;
    wire_send_bytes(wire, bytes, size);
    shutdown(wire->socket, SHUT_WR);
    for (json_t *reply; (reply = wire_receive(wire));)
        assert_int_at(reply, "0", 1);
    wire_close(wire);
}

static void requests_may_be_cut_short_anywhere(void **state)
{
    (void)state;
    struct fixture fixture = fixture_start();
    for (size_t size = 0; size < sizeof valid_requests; size++)
        send_and_read_to_the_end(&fixture, valid_requests, size);
    AWAIT(frames_stat(fixture.daemon, "in_use") == 1);
    fixture_finish(fixture);
}

static void requests_may_be_mangled_anyhow(void **state)
{
    (void)state;
    struct fixture fixture = fixture_start();
    unsigned seed = 1;
    for (int round = 0; round < 1500; round++) {
        char bytes[sizeof valid_requests - 1];
        memcpy(bytes, valid_requests, sizeof bytes);
        for (int changes = 1 + round % 3; changes > 0; changes--)
            bytes[(size_t)rand_r(&seed) % sizeof bytes] = (char)(rand_r(&seed) >> 8);
        send_and_read_to_the_end(&fixture, bytes, sizeof bytes);
    }
    AWAIT(frames_stat(fixture.daemon, "in_use") == 1);
    fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(what_is_no_request_ends_the_connection),
        TEST(message_limits_are_exactly_as_stated),
        TEST(a_bad_argument_is_an_error_that_names_it),
        TEST(odd_requests_are_refused_and_the_connection_goes_on),
        TEST(stray_descriptors_end_the_connection_and_are_closed),
        TEST(requests_may_be_cut_short_anywhere),
        TEST(requests_may_be_mangled_anyhow),
    };
    return RUN_TESTS(tests, argc, argv);
}
