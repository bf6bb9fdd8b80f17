/* Tests tickets and sharing over the plain protocol. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/ticket_helpers.h"

static poold_handle handle_at(const json_t *result, const char *path)
{
    return (poold_handle)value_int(result, path);
}

static json_t *with(json_t *arguments, const char *key, json_t *value)
{
    json_object_set(arguments, key, value);
    return arguments;
}

static json_t *with_int(json_t *arguments, const char *key, json_int_t value)
{
    return with(arguments, key, value_of("I", value));
}

static struct wire *greet(const struct daemon *daemon)
{
    struct wire *wire = wire_connect(daemon->socket);
    wire_call(wire, "hello", value_of("{s:i,s:s}", "version", 1, "name", "script"));
    return wire;
}

static void a_slot_goes_from_the_library_to_the_protocol_and_back(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 2, "");
    struct user user = frames_open(daemon, "library");
    struct session session = frames_session(daemon, "script");
    unsigned char *base = session_map(session);
    frames_take(user, 'x');
    poold_slot slot = frames_take(user, 'a');
    poold_handle ticket;
    slot.size = 3;
    slot.tag = 8;
    assert_ok(poold_offer_slot(user.client, &slot, &ticket));

    json_t *got = value_find(wire_call(session.wire, "claim", ticket_named(ticket)), "slots.0");
    assert_int_at(got, "size", 3);
    assert_int_at(got, "tag", 8);
    assert_absent(got, "shared");
    assert_memory_equal(base + value_int(got, "offset"), "aaa", 3);
    memset(base + value_int(got, "offset"), 'b', 3);
    json_t *handle = handle_named(handle_at(got, "handle"));
    ticket = handle_at(wire_call(session.wire, "offer", handle), "ticket");
    assert_refused(session.wire, "release", handle, "double_release");

    slot = ticket_claim(user.client, ticket); /* with the length and the tag that it had */
    assert_int_equal(slot.size, 3);
    assert_int_equal(slot.tag, 8);
    assert_filled(&slot, 'b');
    assert_refused(session.wire, "claim", ticket_named(ticket), "stale");
    munmap(base, (size_t)value_int(session.opened, "map_size"));
    finish_all_free(daemon, user.client);
}

static void an_offer_is_withdrawn_by_its_sender_only(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct session sender = frames_session(daemon, "sender");
    json_t *offered = wire_call(sender.wire, "offer", handle_named(session_take(sender)));
    json_t *withdrawal = with(ticket_named(handle_at(offered, "ticket")), "withdraw", json_true());
    assert_refused(frames_session(daemon, "other").wire, "claim", withdrawal, "not_owner");
    json_t *got = wire_call(sender.wire, "claim", withdrawal);
    assert_int_at(got, "slots.0.size", FRAME_SIZE);
    assert_int_at(got, "slots.0.tag", 0);
    wire_call(sender.wire, "release", handle_named(handle_at(got, "slots.0.handle")));
    finish_all_free(daemon, NULL);
}

static void a_claim_needs_the_pool_open(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "library");
    json_t *ticket = ticket_named(ticket_offer(user, 'a'));
    assert_refused(wire_connect(daemon->socket), "claim", ticket, "invalid");
    struct wire *wire = greet(daemon);
    json_t *error = wire_refused(wire, "claim", ticket);
    assert_text_at(error, "code", "not_open");
    assert_text_at(error, "pool", "frames");
    assert_frames_state(daemon, "offered", 1);
    json_t *opened = wire_call(wire, "open", frames_named());
    assert_int_at(error, "pool_id", value_int(opened, "pool_id"));
    wire_call(wire, "claim", ticket);
    wire_close(wire);
    finish_all_free(daemon, user.client);
}

static void bad_arguments_move_nothing(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct session session = frames_session(daemon, "script");
    struct wire *wire = session.wire;
    poold_handle handle = session_take(session);
    static const char *const methods[] = {"offer", "share"};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        const char *method = methods[i];
        assert_refused(wire, method, NULL, "invalid");
        assert_refused(wire, method, handle_named(12345), "invalid");
        assert_refused(wire, method, with_int(handle_named(handle), "length", -1), "invalid");
        assert_refused(wire, method, with(handle_named(handle), "tag", json_true()), "invalid");
        assert_refused(wire, method, with_int(handle_named(handle), "not_after", 1), "timeout");
        json_t *error = wire_refused(wire, method, with_int(handle_named(handle), "length", 201));
        assert_text_at(error, "code", "invalid");
        assert_contains(value_text(error, "message"), "201");
        assert_refused(greet(daemon), method, handle_named(handle), "not_owner");
    }
    assert_refused(wire, "share", with_int(handle_named(handle), "count", -1), "invalid");
    wire_refused(wire, "share", with_int(handle_named(handle), "count", 1025));
    assert_refused(wire, "claim", NULL, "invalid");
    assert_refused(wire, "claim", ticket_named(handle), "invalid");
    assert_int_at(ticket_stats(daemon), "references", 0);
    wire_call(wire, "release", handle_named(handle));
    finish_all_free(daemon, NULL);
}

static void a_slot_is_shared_with_library_readers(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct session session = frames_session(daemon, "script");
    json_t *message =
        with_int(with_int(handle_named(session_take(session)), "length", 4), "tag", 5);
    json_t *shared = wire_call(session.wire, "share", with_int(message, "count", 32));
    assert_bool_at(shared, "slots.0.shared", true);
    assert_int_at(shared, "slots.0.offset", 0);
    assert_length_at(shared, "tickets", 32);
    json_t *own = handle_named(handle_at(shared, "slots.0.handle"));
    assert_refused(session.wire, "close", frames_named(), "busy");
    wire_call(session.wire, "release", own);
    assert_refused(session.wire, "release", own, "double_release");

    struct user user = frames_open(daemon, "library");
    for (int i = 0; i < 32; i++) {
        assert_none_free(user);
        poold_slot view = ticket_claim(user.client, handle_at(shared, text_of("tickets.%d", i)));
        assert_int_equal(view.size, 4);
        assert_int_equal(view.tag, 5);
        assert_ok(poold_release(user.client, view.handle));
    }
    frames_cycle(user);
    finish_all_free(daemon, user.client);
}

static void a_waiter_is_served_when_the_last_reader_lets_go(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct user user = frames_open(daemon, "library");
    poold_slot slot = frames_take(user, 's');
    assert_ok(poold_share(user.client, &slot, NULL, 0));
    struct wire *wire = frames_session(daemon, "script").wire;
    uint32_t id = wire_request(wire, "acquire", with_int(frames_named(), "timeout_ms", -1));
    AWAIT(frames_stat(daemon, "waiters") == 1);
    assert_ok(poold_release(user.client, slot.handle));
    assert_length_at(wire_result(wire, id), "slots", 1);
    wire_close(wire);
    finish_all_free(daemon, user.client);
}

static void a_read_only_descriptor_cannot_be_written(void **mode)
{
    struct daemon *daemon = frames_start(*mode, 1, "");
    struct wire *wire = greet(daemon);
    json_t *opened = wire_call(wire, "open", with(frames_named(), "read_only", json_true()));
    assert_length_at(opened, "fds", 1);
    int fd = wire_take_fd(wire);
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
    require(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
    assert_int_equal(errno, EACCES);
    assert_refused(wire, "acquire", frames_named(), "denied");

    struct user user = frames_open(daemon, "library");
    wire_call(wire, "claim", ticket_named(ticket_offer(user, 'a')));
    wire_close(wire); /* the descriptor carries a lease, as a writable one does */
    AWAIT(strstr(value_dump(report(daemon, "clients", NULL)), "lingering"));
    assert_none_free(user);
    close(fd);
    finish_all_free(daemon, user.client);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_slot_goes_from_the_library_to_the_protocol_and_back),
        TEST_BOTH_MODES(an_offer_is_withdrawn_by_its_sender_only),
        TEST_BOTH_MODES(a_claim_needs_the_pool_open),
        TEST_BOTH_MODES(bad_arguments_move_nothing),
        TEST_BOTH_MODES(a_slot_is_shared_with_library_readers),
        TEST_BOTH_MODES(a_waiter_is_served_when_the_last_reader_lets_go),
        TEST_BOTH_MODES(a_read_only_descriptor_cannot_be_written),
    };
    return RUN_TESTS(tests, argc, argv);
}
