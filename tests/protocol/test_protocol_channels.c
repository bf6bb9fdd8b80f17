/* Protocol clients use headers, histories, peers, services and taking over, as
 * docs/reference/protocol-handoff.md describes them, also across restarts. */
#include <signal.h>

#include "tests/support/restart_fixture.h"
#include "tests/support/users.h"

#define SERVER "'role':'recv','mode':'service'"
#define CALLER "'role':'send','mode':'service'"

struct end {
    struct wire *wire;
    json_t *hello, *opened;
};

static struct end end_open(const struct daemon *daemon, const char *name, const char *keys)
{
    struct end end = {.wire = wire_connect(daemon->socket)};
    end.hello =
        wire_call(end.wire, "hello", args("{'version':1,'name':'%s','resumable':true}", name));
    wire_call(end.wire, "open", frames_named());
    end.opened = wire_call(end.wire, "channel_open", args("{'channel':'/a/b',%s}", keys));
    return end;
}

static json_t *with(json_t *arguments, const char *key, json_t *value)
{
    json_object_set_new(arguments, key, value);
    return arguments;
}

/* Adds the endpoint to the arguments. */
static json_t *at(const struct end *end, json_t *arguments)
{
    return with(arguments, "endpoint", json_integer(value_int(end->opened, "endpoint")));
}

/* Adds the handle of the first slot in `result`. */
static json_t *of_slot(const json_t *result, json_t *arguments)
{
    return with(arguments, "handle", wire_handle((uint64_t)value_int(result, "slots.0.handle")));
}

/* Acquires a slot, and returns the arguments that send it. */
static json_t *new_message(const struct end *end, json_t *keys)
{
    return at(end, of_slot(wire_call(end->wire, "acquire", frames_named()), keys));
}

static json_t *send_new(const struct end *end, json_t *keys)
{
    return wire_call(end->wire, "send", new_message(end, keys));
}

static json_t *receive(const struct end *end)
{
    return wire_call(end->wire, "recv", at(end, args("{'details':true}")));
}

static void release(const struct end *end, const json_t *result)
{
    wire_call(end->wire, "release", of_slot(result, args("{}")));
}

static json_t *reply_to(const struct end *server, const json_t *request, int tag)
{
    long long call = value_int(request, "details.0.call");
    return at(server, of_slot(request, args("{'call':%lld,'tag':%d}", call, tag)));
}

static void end_resume(const struct daemon *daemon, struct end *end, json_t *unanswered)
{
    end->wire = wire_resume(daemon->socket, value_text(end->hello, "token"), unanswered);
    wire_result(end->wire, 0);
}

/* The daemon is killed when it has done all but reply. Both ends resume, and the request is
 * repeated. Returns its id. */
static uint32_t ask_twice(struct daemon *daemon, struct end *end, struct end *other,
                          const char *method, const json_t *arguments)
{
    struct crash_injector *injector = crash_before_reply(daemon);
    uint32_t id = wire_request(end->wire, method, arguments);
    assert_null(wire_receive(end->wire));
    recover_from_crash(daemon, injector);
    end_resume(daemon, other, value_of("[]"));
    end_resume(daemon, end, value_of("[i]", id));
    end->wire->last_id = id - 1;
    return wire_request(end->wire, method, arguments);
}

#define call_twice(daemon, end, other, ...) \
    result_of(end, ask_twice(daemon, end, other, __VA_ARGS__))

static json_t *result_of(const struct end *end, uint32_t id)
{
    return wire_result(end->wire, id);
}

static void details_say_who_sent_what_and_when(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct end out = end_open(daemon, "talker", "'role':'send','type':'Pose'");
    struct end in = end_open(daemon, "listener", "'role':'recv','timestamps':true");
    const char *longest = text_of("%0256d", 7);
    int64_t before_ms = now_ms();
    assert_text_at(in.opened, "type", "Pose");
    send_new(&out, with(args("{}"), "header", wire_bytes(longest)));
    send_new(&out, args("{'empty':true}"));
    json_t *got = wire_call(in.wire, "recv", at(&in, args("{'details':true,'count':3}")));
    assert_length_at(got, "details", 2);
    assert_text_at(got, "details.0.header.$bytes", longest);
    assert_in_range(value_int(got, "details.0.sent_ns") / 1000000, before_ms, now_ms());
    assert_absent(got, "details.0.empty");
    assert_absent(got, "details.1.header");
    assert_bool_at(got, "details.1.empty", true);
    assert_int_at(got, "details.1.sequence", 2);
    json_t *who = args("{'sender':%d}", (int)value_int(got, "details.1.sender"));
    assert_text_at(wire_call(in.wire, "sender", who), "sender.client", "talker");
    send_new(&out, args("{}"));
    assert_absent(wire_call(in.wire, "recv", at(&in, args("{}"))), "details");
    restart_finish(daemon, 3);
}

static void bad_keys_are_refused_and_the_slot_stays(void **state)
{
    (void)state;
    static const char *const openings[][3] = {
        {"'role':'send','max_held':1", "invalid", "max_held is for subscribers"},
        {"'role':'recv','max_held':0", "invalid", "max_held"},
        {"'role':'send','history':1,'mode':'queue'", "invalid", "history needs a broadcast"},
        {"'role':'send','history':16385", "invalid", "history"},
        {"'role':'send','type':'\\u00e9'", "invalid", "printable ASCII"},
        {"'role':'send','type':'Map'", "conflict", "\"Pose\", not \"Map\""},
        {CALLER, "conflict", "exists as a queue"},
    };
    struct daemon *daemon = restart_start("brokered");
    struct end out = end_open(daemon, "talker", "'role':'send','type':'Pose'");
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        refusal_of(out.wire, "channel_open", args("{'channel':'/a/b',%s}", openings[i][0]),
                   openings[i][1], openings[i][2]);
    json_t *message = new_message(&out, args("{'call':65}"));
    refusal_of(out.wire, "send", message, "invalid", "only for a service");
    refusal_of(out.wire, "call_cancel", message, "invalid", "no call of this endpoint's");
    json_object_del(message, "call");
    refusal_of(out.wire, "send", with(message, "header", json_string("text")), "invalid", "binary");
    refusal_of(out.wire, "send", with(message, "header", wire_bytes(text_of("%0257d", 0))), "limit",
               "257 bytes, and may have 256");
    refusal_of(out.wire, "take_over", message, "invalid", "no reference");
    refusal_of(out.wire, "latest", args("{'channel':'/a/b'}"), "not_found", "keeps no history");
    refusal_of(out.wire, "latest", args("{'channel':'/a'}"), "not_found", "no channel");
    refusal_of(out.wire, "sender", args("{'sender':999}"), "not_found", "sender");
    refusal_of(out.wire, "envelopes", frames_named(), "denied", "only a direct client");
    restart_finish(daemon, 1);
}

static void a_channel_has_a_pool_for_empty_messages(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("direct");
    struct end out = end_open(daemon, "talker", "'role':'send'");
    struct end in = end_open(daemon, "listener", "'role':'recv'");
    const char *name = value_text(wire_call(out.wire, "open", at(&out, args("{}"))), "pool");
    json_t *pool = args("{'pool':'%s'}", name);
    json_t *carrier = wire_call(out.wire, "acquire", pool);
    wire_call(out.wire, "send", at(&out, of_slot(carrier, args("{'empty':true,'tag':5}"))));
    assert_text_at(wire_refused(in.wire, "recv", at(&in, args("{}"))), "pool", name);
    wire_call(in.wire, "open", pool);
    json_t *got = receive(&in);
    assert_bool_at(got, "details.0.empty", true);
    assert_int_at(got, "slots.0.tag", 5);
    release(&in, got);
    restart_finish(daemon, 0);
}

/* The references that a history drops are used again, and their envelopes with them. */
static void the_latest_message_has_only_its_own_header(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct end out = end_open(daemon, "talker", "'role':'send','history':1");
    json_t *named = args("{'channel':'/a/b'}");
    refusal_of(out.wire, "latest", named, "timeout", "no message yet");
    for (int i = 0; i < 4; i++) {
        send_new(&out, with(args("{'empty':true}"), "header", wire_bytes("old")));
        send_new(&out, args("{'tag':%d}", i));
        json_t *got = wire_call(out.wire, "latest", named);
        assert_int_at(got, "slots.0.tag", i);
        assert_bool_at(got, "slots.0.shared", true);
        assert_absent(got, "details.0.header");
        assert_absent(got, "details.0.empty");
        release(&out, got);
    }
    restart_finish(daemon, 1);
}

static void the_last_reader_takes_over(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct end one = end_open(daemon, "one", "'role':'send'");
    struct end other = end_open(daemon, "other", "'role':'recv'");
    json_t *shared = wire_call(one.wire, "share", new_message(&one, args("{'held':true,'tag':3}")));
    json_t *copy = handle_named((poold_handle)value_int(shared, "slots.1.handle"));
    assert_length_at(shared, "tickets", 0);
    refusal_of(one.wire, "take_over", copy, "busy", "other readers");
    release(&one, shared);
    assert_text_at(wire_refused(other.wire, "take_over", copy), "code", "not_owner");
    json_t *taken = call_twice(daemon, &one, &other, "take_over", copy);
    assert_absent(taken, "slots.0.shared");
    assert_int_at(taken, "slots.0.tag", 3);
    assert_int_at(taken, "slots.0.offset", value_int(shared, "slots.0.offset"));
    assert_int_equal(frames_stat(daemon, "references"), 0);
    release(&one, taken);
    daemon_stop(daemon);
}

static void peers_are_counted_and_awaited_across_a_restart(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("direct");
    struct end in = end_open(daemon, "listener", "'role':'recv'");
    json_t *peers = wire_call(in.wire, "peers", at(&in, args("{}")));
    json_t *after = at(&in, args("{'after':%d}", (int)value_int(peers, "changes")));
    refusal_of(in.wire, "peers", after, "timeout", "stayed as it was");
    uint32_t id = wire_request(in.wire, "peers", with(after, "timeout_ms", json_integer(-1)));
    struct end dying = end_open(daemon, "dying", "'role':'send'");
    assert_int_at(peers = wire_result(in.wire, id), "senders.present", 1);
    id = wire_request(in.wire, "peers",
                      with(after, "after", json_incref(value_find(peers, "changes"))));
    wire_close(dying.wire);
    assert_int_at(wire_result(in.wire, id), "senders.died", 1);

    struct end closing = end_open(daemon, "closing", "'role':'send'");
    call_twice(daemon, &closing, &in, "channel_close", at(&closing, args("{}")));
    peers = wire_call(in.wire, "peers", at(&in, args("{}")));
    assert_true(
        json_equal(value_find(peers, "senders"), args("{'present':0,'closed':1,'died':1}")));
    assert_int_at(peers, "receivers.present", 1);
    restart_finish(daemon, 0);
}

static void a_cap_outlasts_the_daemon(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct end in = end_open(daemon, "hoarder", "'role':'recv','max_held':1");
    struct end out = end_open(daemon, "talker", "'role':'send'");
    send_new(&out, args("{}"));
    send_new(&out, args("{}"));
    json_t *got =
        call_twice(daemon, &in, &out, "recv", at(&in, args("{'count':2,'details':true}")));
    assert_length_at(got, "slots", 1);
    assert_int_at(got, "details.0.sequence", 1);
    refusal_of(in.wire, "recv", at(&in, args("{}")), "quota", "max_held of 1");
    release(&in, got);
    assert_int_at(receive(&in), "details.0.sequence", 2);
    restart_finish(daemon, 1);
}

static void each_step_of_a_call_is_made_once(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct end server = end_open(daemon, "server", SERVER);
    struct end caller = end_open(daemon, "caller", CALLER);
    json_t *sent = call_twice(daemon, &caller, &server, "send", new_message(&caller, args("{}")));
    json_t *request = call_twice(daemon, &server, &caller, "recv", at(&server, args("{}")));
    assert_int_at(request, "details.0.call", value_int(sent, "call"));
    call_twice(daemon, &server, &caller, "send", reply_to(&server, request, 9));
    json_t *reply = call_twice(daemon, &caller, &server, "recv", at(&caller, args("{}")));
    assert_int_at(reply, "details.0.call", value_int(sent, "call"));
    assert_int_at(reply, "slots.0.tag", 9);
    refusal_of(server.wire, "recv", at(&server, args("{}")), "timeout", "empty");

    sent = send_new(&caller, args("{}"));
    release(&server, receive(&server));
    wire_call(server.wire, "channel_close", at(&server, args("{}")));
    uint32_t id = ask_twice(daemon, &caller, &server, "recv", at(&caller, args("{}")));
    json_t *error = wire_error(caller.wire, id);
    assert_text_at(error, "code", "no_server");
    assert_int_at(error, "call", value_int(sent, "call"));
    refusal_of(caller.wire, "recv", at(&caller, args("{}")), "timeout", "empty");
    refusal_of(caller.wire, "send", new_message(&caller, args("{}")), "no_server", "/a/b");
    restart_finish(daemon, 2);
}

static void a_waiting_caller_learns_of_its_servers_death(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct end server = end_open(daemon, "server", SERVER);
    struct end caller = end_open(daemon, "caller", CALLER);
    end_open(daemon, "survivor", SERVER);
    json_t *sent = send_new(&caller, args("{}"));
    json_t *request = receive(&server);
    refusal_of(server.wire, "send", at(&server, of_slot(request, args("{}"))), "invalid",
               "needs its request's \"call\"");
    release(&server, request);
    uint32_t id = wire_request(caller.wire, "recv", at(&caller, args("{'timeout_ms':-1}")));
    wire_close(server.wire);
    assert_int_at(wire_error(caller.wire, id), "call", value_int(sent, "call"));
    restart_finish(daemon, 0);
}

static void a_cancelled_call_has_no_reply(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct end server = end_open(daemon, "server", SERVER);
    struct end caller = end_open(daemon, "caller", CALLER);
    json_t *early = send_new(&caller, args("{}"));
    send_new(&caller, args("{}"));
    json_t *late = send_new(&caller, args("{}"));
    wire_call(caller.wire, "call_cancel", at(&caller, early));
    for (int tag = 0; tag < 3; tag++)
        wire_call(server.wire, "send", reply_to(&server, receive(&server), tag));
    wire_call(caller.wire, "call_cancel", at(&caller, late));
    json_t *got = wire_call(caller.wire, "recv", at(&caller, args("{'count':3}")));
    assert_length_at(got, "slots", 1);
    assert_int_at(got, "slots.0.tag", 1);
    restart_finish(daemon, 1);
}

static void sending_a_request_again_does_not_end_its_call(void **state)
{
    (void)state;
    struct daemon *daemon = restart_start("brokered");
    struct end server = end_open(daemon, "server", SERVER);
    struct end caller = end_open(daemon, "caller", CALLER);
    json_t *message = new_message(&caller, args("{}"));
    json_t *sent = wire_call(caller.wire, "send", message);
    wire_refused(caller.wire, "send", message);
    wire_call(server.wire, "send", reply_to(&server, receive(&server), 1));
    assert_int_at(receive(&caller), "details.0.call", value_int(sent, "call"));
    daemon_stop(daemon);
}

static void the_library_and_the_protocol_serve_each_other(void **state)
{
    struct daemon *daemon = restart_start(*state);
    struct holder *library = holder_connect(daemon, "library", 0);
    const poold_channel_options service = {.size = sizeof service, .mode = POOLD_SERVICE};
    struct end server = end_open(daemon, "server", SERVER);
    struct end caller = end_open(daemon, "caller", CALLER);
    poold_channel *serving, *calling;
    poold_message message;
    uint64_t call = 0;
    assert_ok(poold_channel_open_with(library->client, "/a/b", POOLD_RECV, &service, &serving));
    assert_ok(poold_channel_open_with(library->client, "/a/b", POOLD_SEND, &service, &calling));
    send_new(&caller, with(args("{}"), "header", wire_bytes("echo")));
    uint32_t id = wire_request(caller.wire, "recv", at(&caller, args("{'timeout_ms':-1}")));
    assert_ok(poold_recv_message(serving, &message, 0));
    assert_ok(poold_reply(serving, &message));
    assert_text_at(wire_result(caller.wire, id), "details.0.header.$bytes", "echo");

    assert_ok(poold_acquire(library->frames, &message.slot, 0));
    assert_ok(poold_call_start(calling, &message, 0, &call));
    json_t *request = receive(&server);
    daemon_restart(daemon, SIGKILL);
    end_resume(daemon, &server, value_of("[]"));
    wire_call(server.wire, "send", reply_to(&server, request, 4));
    assert_ok(poold_call_finish(calling, call, &message, AWAIT_MS));
    assert_true(message.slot.tag == 4 && message.header_size == 0);
    restart_finish(daemon, 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(details_say_who_sent_what_and_when),
        TEST(bad_keys_are_refused_and_the_slot_stays),
        TEST(a_channel_has_a_pool_for_empty_messages),
        TEST_BOTH_MODES(the_latest_message_has_only_its_own_header),
        TEST_BOTH_MODES(the_last_reader_takes_over),
        TEST(peers_are_counted_and_awaited_across_a_restart),
        TEST_BOTH_MODES(a_cap_outlasts_the_daemon),
        TEST_BOTH_MODES(each_step_of_a_call_is_made_once),
        TEST_BOTH_MODES(a_waiting_caller_learns_of_its_servers_death),
        TEST_BOTH_MODES(a_cancelled_call_has_no_reply),
        TEST(sending_a_request_again_does_not_end_its_call),
        TEST_BOTH_MODES(the_library_and_the_protocol_serve_each_other),
    };
    return RUN_TESTS(tests, argc, argv);
}
