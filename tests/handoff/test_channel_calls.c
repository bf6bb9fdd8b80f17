/* Requests and replies on a service. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/channel_fixture.h"

#define SERVICE CHANNEL_OPTIONS(.mode = POOLD_SERVICE, .depth = 512)
#define THREADS 4
#define CALLS_PER_THREAD 200

static uint64_t start(struct endpoint *caller, uint64_t number)
{
    poold_message request = {.slot = frames_await_slot(caller->user)};
    uint64_t call = 0;
    number_write(&request.slot, number);
    assert_ok(poold_call_start(caller->channel, &request, 0, &call));
    return call;
}

static poold_message take(struct endpoint *server)
{
    poold_message request;
    assert_ok(poold_recv_message(server->channel, &request, AWAIT_MS));
    return request;
}

/* The answer to a number is the next, in the same slot. */
static void answer(struct endpoint *server, poold_message *request)
{
    number_write(&request->slot, number_read(&request->slot) + 1);
    assert_ok(poold_reply(server->channel, request));
}

static uint64_t finish(struct endpoint *caller, uint64_t call, uint64_t number)
{
    poold_message reply;
    assert_ok(poold_call_finish(caller->channel, call, &reply, AWAIT_MS));
    assert_int_equal(number_read(&reply.slot), number + 1);
    endpoint_release(caller, &reply.slot);
    return reply.call;
}

static void replies_find_their_calls_in_any_order(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint servers[] = {receiver_open(fixture, SERVICE), receiver_open(fixture, SERVICE)};
    struct endpoint caller = sender_open(fixture, SERVICE), other = sender_open(fixture, SERVICE);
    int fd = poold_channel_fd(caller.channel);
    uint64_t calls[] = {start(&caller, 10), start(&caller, 20), start(&other, 30),
                        start(&caller, 40)};
    poold_message requests[4], reply;
    for (int i = 0; i < 4; i++)
        requests[i] = take(&servers[i % 2]);
    assert_error(poold_call_finish(caller.channel, 0, &reply, 0), POOLD_E_TIMEOUT);
    assert_false(is_readable(fd));
    for (int i = 4; i-- > 0;)
        answer(&servers[i % 2], &requests[i]);
    finish(&caller, calls[0], 10);
    assert_true(is_readable(fd));
    assert_int_equal(finish(&caller, 0, 40), calls[3]);
    finish(&caller, calls[1], 20);
    assert_false(is_readable(fd));
    finish(&other, 0, 30);
    assert_error(poold_call_finish(caller.channel, calls[0], &reply, 0), POOLD_E_INVALID);
    endpoint_close(&caller);
    endpoint_close(&other);
    endpoint_close(&servers[0]);
    endpoint_close(&servers[1]);
    channel_fixture_finish(fixture);
}

static void without_a_server_a_call_fails_at_once(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 2, "");
    struct endpoint caller = sender_open(fixture, SERVICE);
    poold_message message = {.slot = frames_take(caller.user, 1)}, reply;
    assert_error(poold_call(caller.channel, &message, &reply, -1), POOLD_E_NO_SERVER);
    endpoint_release(&caller, &message.slot);
    struct endpoint server = receiver_open(fixture, SERVICE);
    uint64_t call = start(&caller, 1);
    endpoint_close(&server);
    assert_error(poold_call_finish(caller.channel, 0, &reply, -1), POOLD_E_NO_SERVER);
    assert_int_equal(reply.call, call);
    endpoint_close(&caller);
    channel_fixture_finish(fixture);
}

static void take_three_and_answer_one(struct child *parent, void *fixture)
{
    struct endpoint server = receiver_open(*(struct channel_fixture *)fixture, SERVICE);
    poold_message answered = take(&server), released = take(&server);
    take(&server);
    answer(&server, &answered);
    endpoint_release(&server, &released.slot);
    child_post(parent, 0);
    child_linger();
}

static void a_servers_death_fails_just_the_calls_that_it_had(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 8, "");
    struct endpoint survivor = receiver_open(fixture, SERVICE);
    struct endpoint caller = sender_open(fixture, SERVICE);
    uint64_t calls[] = {start(&caller, 1), start(&caller, 2), start(&caller, 3), start(&caller, 4)};
    struct child *doomed = child_start(take_three_and_answer_one, &fixture);
    poold_message reply;
    child_take(doomed);
    child_kill(doomed);
    assert_error(poold_call_finish(caller.channel, calls[2], &reply, -1), POOLD_E_NO_SERVER);
    assert_error(poold_call_finish(caller.channel, calls[1], &reply, -1), POOLD_E_NO_SERVER);
    finish(&caller, calls[0], 1);
    poold_message request = take(&survivor);
    answer(&survivor, &request);
    finish(&caller, calls[3], 4);
    endpoint_close(&caller);
    endpoint_close(&survivor);
    channel_fixture_finish(fixture);
}

static void a_reply_that_nobody_awaits_is_released(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint server = receiver_open(fixture, SERVICE),
                    caller = sender_open(fixture, SERVICE);
    poold_message timed_out = {.slot = frames_take(caller.user, 0)}, reply;
    number_write(&timed_out.slot, 1);
    assert_error(poold_call(caller.channel, &timed_out, &reply, 1), POOLD_E_TIMEOUT);
    assert_int_equal(timed_out.slot.handle, 0);
    poold_message request = take(&server);
    answer(&server, &request);
    start(&caller, 2);
    endpoint_close(&caller);
    caller = sender_open(fixture, SERVICE);
    start(&caller, 3);
    for (int i = 0; i < 2; i++) {
        request = take(&server);
        answer(&server, &request);
    }
    finish(&caller, 0, 3);
    assert_int_equal(frames_stat(fixture.daemon, "in_use"), 0);
    endpoint_close(&caller);
    endpoint_close(&server);
    channel_fixture_finish(fixture);
}

static void cancelling_releases_a_reply_that_has_come(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 2, "");
    struct endpoint server = receiver_open(fixture, SERVICE),
                    caller = sender_open(fixture, SERVICE);
    uint64_t calls[] = {start(&caller, 1), start(&caller, 2)};
    for (int i = 0; i < 2; i++) {
        poold_message request = take(&server);
        answer(&server, &request);
    }
    poold_call_cancel(caller.channel, calls[1]);
    AWAIT(frames_stat(fixture.daemon, "in_use") == 1);
    assert_int_equal(channel_stat(fixture, "received"), 2);
    finish(&caller, 0, 1);
    assert_int_equal(channel_stat(fixture, "received"), 2);
    assert_int_equal(channel_stat(fixture, "sent"), 2);
    endpoint_close(&caller);
    endpoint_close(&server);
    channel_fixture_finish(fixture);
}

/* The server speaks the protocol, since a library would keep the pool open. */
static void a_reply_that_goes_with_its_pool_fails_its_call(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, 4, "[pool doomed]\nslot_size = 64\nslots = 1\n");
    struct endpoint caller = sender_open(fixture, SERVICE);
    struct endpoint server = receiver_open(fixture, SERVICE);
    struct wire *wire = server.session.wire;
    uint64_t call = start(&caller, 1), other = start(&caller, 2);
    poold_message message;
    assert_ok(endpoint_recv(&server, &message.slot, 0));
    endpoint_release(&server, &message.slot);
    json_t *doomed = value_of("{s:s}", "pool", "doomed");
    wire_call(wire, "open", doomed);
    json_t *handle =
        wire_handle((uint64_t)value_int(wire_call(wire, "acquire", doomed), "slots.0.handle"));
    wire_call(wire, "send",
              endpoint_named(&server, value_of("{s:I,s:[{s:o,s:i}]}", "call", (json_int_t)call,
                                               "slots", "handle", handle, "length", 1)));
    wire_call(wire, "close", doomed);
    report(fixture.daemon, "destroy", value_of("{s:s,s:b}", "pool", "doomed", "force", true));
    assert_error(poold_call_finish(caller.channel, call, &message, 0), POOLD_E_NO_SERVER);
    assert_error(poold_call_finish(caller.channel, other, &message, 0), POOLD_E_TIMEOUT);
    endpoint_close(&caller);
    endpoint_close(&server);
    channel_fixture_finish(fixture);
}

static void the_limit_on_calls_in_flight_is_stated(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 1, "");
    struct endpoint server = receiver_open(fixture, SERVICE),
                    caller = sender_open(fixture, SERVICE);
    poold_message empty = {0};
    uint64_t call = 0, last = 0;
    for (int i = 0; i < 256; i++)
        assert_ok(poold_call_start(caller.channel, &empty, 0, &last));
    assert_error(poold_call_start(caller.channel, &empty, 0, &call), POOLD_E_LIMIT);
    assert_contains(poold_last_error(), "256 calls");
    poold_call_cancel(caller.channel, last);
    assert_ok(poold_call_start(caller.channel, &empty, 0, &call));
    assert_error(poold_send_message(caller.channel, &empty, 0), POOLD_E_INVALID);
    assert_error(poold_recv(server.channel, &empty.slot, 0), POOLD_E_INVALID);
    assert_error(poold_reply(server.channel, &empty), POOLD_E_INVALID);
    endpoint_close(&caller);
    endpoint_close(&server);
    channel_fixture_finish(fixture);
}

static void callers_that_leave_their_empty_replies_hold_up_nobody(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 1, "");
    struct endpoint server = receiver_open(fixture, SERVICE), callers[9];
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        callers[i] = sender_open(fixture, SERVICE);
        for (int j = 0; j < 256; j++) {
            assert_ok(poold_call_start(callers[i].channel, &(poold_message){0}, 0, &(uint64_t){0}));
            poold_message request = take(&server);
            assert_ok(poold_reply(server.channel, &request));
        }
    }
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        endpoint_close(&callers[i]);
    endpoint_close(&server);
    channel_fixture_finish(fixture);
}

static void serve_all(struct child *parent, void *fixture)
{
    struct endpoint server = receiver_open(*(struct channel_fixture *)fixture, SERVICE);
    child_post(parent, 0);
    for (int i = 0; i < THREADS * CALLS_PER_THREAD; i++) {
        poold_message request = take(&server);
        answer(&server, &request);
    }
    endpoint_close(&server);
}

static void *call_often(void *caller)
{
    static _Atomic uint64_t numbers;
    struct endpoint *end = caller;
    for (int i = 0; i < CALLS_PER_THREAD; i++) {
        uint64_t number = atomic_fetch_add(&numbers, 2);
        poold_message message = {.slot = frames_await_slot(end->user)};
        number_write(&message.slot, number);
        assert_ok(poold_call(end->channel, &message, &message, AWAIT_MS));
        assert_int_equal(number_read(&message.slot), number + 1);
        endpoint_release(end, &message.slot);
    }
    return NULL;
}

static void threads_share_a_caller(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, THREADS, "");
    struct child *server = child_start(serve_all, &fixture);
    pthread_t threads[THREADS];
    child_take(server);
    struct endpoint caller = sender_open(fixture, SERVICE);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, call_often, &caller) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    child_join(server);
    endpoint_close(&caller);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(replies_find_their_calls_in_any_order),
        TEST_BOTH_MODES(without_a_server_a_call_fails_at_once),
        TEST_BOTH_MODES(a_servers_death_fails_just_the_calls_that_it_had),
        TEST_BOTH_MODES(a_reply_that_nobody_awaits_is_released),
        TEST_BOTH_MODES(cancelling_releases_a_reply_that_has_come),
        TEST_WITH(a_reply_that_goes_with_its_pool_fails_its_call, "direct, plain receiver"),
        TEST_WITH(the_limit_on_calls_in_flight_is_stated, "direct"),
        TEST_WITH(callers_that_leave_their_empty_replies_hold_up_nobody, "direct"),
        TEST_BOTH_MODES(threads_share_a_caller),
    };
    return RUN_TESTS(tests, argc, argv);
}
