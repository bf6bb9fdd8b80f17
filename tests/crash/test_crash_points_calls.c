/* A caller or a server is halted at each point of a call. Beyond what client_harness.h requires,
 * the others' calls must be served meanwhile, every call must end, and only one whose server has
 * died may fail. */
#include "tests/crash/support/client_harness.h"

#define SUBJECT (trial.subject)
#define SERVICE CHANNEL_OPTIONS(.mode = POOLD_SERVICE, .ephemeral = 1, .spin_us = -1)
#define NUMBER 10 /* of the subject's request; a reply has the next number */
#define BYSTANDER_NUMBER 20

static poold_channel *caller, *bystander, *server; /* the rival's */
static uint64_t call;
static int times_served;       /* the request with NUMBER, by the rival */
static poold_channel *channel; /* the subject's */
static poold_message message;

static poold_channel *open_end(struct user user, int role)
{
    poold_channel *opened = NULL;
    assert_ok(poold_channel_open_with(user.client, "line", role, SERVICE, &opened));
    return opened;
}

static uint64_t rival_calls(poold_channel *end, uint64_t number)
{
    uint64_t id = 0;
    if (trial.rival.count)
        rival_release_down_to(trial.rival.count - 1);
    poold_message request = {.slot = frames_await_slot(trial.rival.user)};
    number_write(&request.slot, number);
    assert_ok(poold_call_start(end, &request, AWAIT_MS, &id));
    return id;
}

static void rival_serves(void)
{
    poold_message request;
    while (poold_recv_message(server, &request, 0) == 0) {
        times_served += number_read(&request.slot) == NUMBER;
        number_write(&request.slot, request.slot.tag + 1);
        assert_ok(poold_reply(server, &request));
    }
}

static int rival_finishes(poold_channel *end, uint64_t id, uint64_t number)
{
    poold_message reply;
    int error = poold_call_finish(end, id, &reply, AWAIT_MS);
    if (!error) {
        assert_int_equal(number_read(&reply.slot), number + 1);
        assert_ok(poold_release(trial.rival.user.client, reply.slot.handle));
    }
    return error;
}

static void bystander_is_served(void)
{
    uint64_t id = rival_calls(bystander, BYSTANDER_NUMBER);
    rival_serves();
    assert_ok(rival_finishes(bystander, id, BYSTANDER_NUMBER));
}

static void set_up(void)
{
    times_served = 0;
    call = 0;
    server = open_end(trial.rival.user, POOLD_RECV);
    caller = open_end(trial.rival.user, POOLD_SEND);
    bystander = open_end(trial.rival.user, POOLD_SEND);
}

/* The bystander takes the ring that a calling subject had. Nothing may be stuck in any ring. */
static void verify(void)
{
    poold_channel_close(bystander);
    bystander = open_end(trial.rival.user, POOLD_SEND);
    poold_channel *successor = open_end(trial.rival.user, POOLD_SEND);
    uint64_t id = rival_calls(successor, BYSTANDER_NUMBER);
    rival_serves();
    assert_ok(rival_finishes(successor, id, BYSTANDER_NUMBER));
    assert_in_range(times_served, 0, 1);
    rival_take_up_to(trial.slots);
    poold_channel_close(successor);
    poold_channel_close(bystander);
    poold_channel_close(caller);
    poold_channel_close(server);
}

/* ---- The subject calls ---- */

static void prepare_request(void)
{
    channel = channel ? channel : open_end(SUBJECT.user, POOLD_SEND);
    message = (poold_message){.slot = frames_take(SUBJECT.user, 0)};
    number_write(&message.slot, NUMBER);
}

static void subject_starts(void)
{
    if (!subject_succeeds(poold_call_start(channel, &message, 0, &call)))
        SUBJECT.slots[SUBJECT.count++] = message.slot;
}

static void prepare_call(void)
{
    prepare_request();
    subject_starts();
}

static void subject_finishes(void)
{
    int error = poold_call_finish(channel, call, &message, 0);
    if (error == POOLD_E_TIMEOUT && trial.disruption == EVICTED_AND_RESUMED)
        return; /* the reply was taken from it before it had read the envelope */
    assert_ok(error);
    assert_true(message.slot.tag == NUMBER + 1 || trial.disruption == EVICTED_AND_RESUMED);
    SUBJECT.slots[SUBJECT.count++] = message.slot;
}

static void subject_cancels(void)
{
    poold_call_cancel(channel, call);
}

/* Its second request takes the fast path. */
static void prepare_second_request(void)
{
    poold_channel *own = open_end(SUBJECT.user, POOLD_RECV);
    prepare_call();
    assert_ok(poold_recv_message(own, &message, 0));
    assert_ok(poold_reply(own, &message));
    assert_ok(poold_call_finish(channel, call, &message, 0));
    assert_ok(poold_release(SUBJECT.user.client, message.slot.handle));
    poold_channel_close(own);
    prepare_request();
}

static void assert_all_free(void)
{
    rival_take_up_to(trial.slots);
}

/* ---- The subject serves ---- */

static void subject_serves(void)
{
    int error = poold_recv_message(channel, &message, 0);
    if (error == POOLD_E_TIMEOUT)
        return;
    assert_ok(error);
    if (trial.disruption == EVICTED_AND_RESUMED && !message.call) /* its envelope was reused */
        return;
    if (trial.disruption != EVICTED_AND_RESUMED || message.slot.tag == NUMBER)
        message.slot.tag++;
    if (!subject_succeeds(poold_reply(channel, &message)))
        SUBJECT.slots[SUBJECT.count++] = message.slot;
}

static void prepare_server(void)
{
    channel = open_end(SUBJECT.user, POOLD_RECV);
}

static void prepare_warm_server(void)
{
    prepare_server();
    poold_channel *own = open_end(SUBJECT.user, POOLD_SEND);
    message = (poold_message){.slot = frames_take(SUBJECT.user, 0)};
    assert_ok(poold_call_start(own, &message, 0, &call));
    subject_serves();
    poold_channel_close(own);
}

static void rival_calls_subject(void)
{
    call = rival_calls(caller, NUMBER);
}

/* The subject answers by the tag alone, since after an eviction the bytes are not its own. */
static void verify_call(void)
{
    poold_message reply;
    rival_serves();
    int error = poold_call_finish(caller, call, &reply, AWAIT_MS);
    if (!error) {
        assert_int_equal(reply.slot.tag, NUMBER + 1);
        assert_ok(poold_release(trial.rival.user.client, reply.slot.handle));
    } else {
        assert_error(error, POOLD_E_NO_SERVER);
        assert_false(subject_is_unharmed() || times_served);
    }
    assert_error(poold_call_finish(caller, 0, &reply, 0), POOLD_E_TIMEOUT);
    verify();
}

static void caller_leaves(void)
{
    poold_channel_close(caller);
    caller = open_end(trial.rival.user, POOLD_SEND);
    bystander_is_served();
}

static void caller_cancels(void)
{
    poold_call_cancel(caller, call);
    bystander_is_served();
}

static void verify_forgone(void)
{
    poold_call_cancel(caller, call); /* in case no run has halted the subject */
    verify();
}

#define SCENARIO(its_name, first, function) \
    .name = (its_name), .prepare = (first), .run = (function), .most_in_use = 2, .set_up = set_up
#define CALLS(...) SCENARIO(__VA_ARGS__), .while_halted = bystander_is_served, .verify = verify
#define SERVES(name, first) SCENARIO(name, first, subject_serves), .before_run = rival_calls_subject
#define ANSWERED .while_halted = bystander_is_served, .verify = verify_call

static const struct scenario scenarios[] = {
    {SERVES("fast serving", prepare_warm_server), ANSWERED},
    {SERVES("serving", prepare_server), ANSWERED},
    {SERVES("brokered serving", prepare_server), ANSWERED, .setting = "mode=brokered"},
    {SERVES("serving a caller that leaves", prepare_warm_server), .while_halted = caller_leaves,
     .verify = verify_forgone},
    {SERVES("serving a caller that cancels", prepare_warm_server), .while_halted = caller_cancels,
     .verify = verify_forgone},
    {CALLS("request", prepare_request, subject_starts)},
    {CALLS("fast request", prepare_second_request, subject_starts)},
    {CALLS("taking a reply", prepare_call, subject_finishes), .before_run = rival_serves},
    {CALLS("cancelling an answered call", prepare_call, subject_cancels),
     .before_run = rival_serves, .after_run = assert_all_free},
};

int main(int argc, char **argv)
{
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
