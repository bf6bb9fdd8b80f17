/* A client is halted at each point of what channels do beyond sending a slot: headers, empty
 * messages, keeping, histories, taking over, dropping for an acquire, and deciding the mode. Beyond
 * what client_harness.h requires, no message may arrive twice, or with another's header. */
#include <string.h>
#include <sys/mman.h>

#include "tests/crash/support/client_harness.h"

#define SUBJECT (trial.subject)
#define DETAILS ((const struct details *)trial.scenario->details)

/* Messages are numbered. The rival's come first. */
enum {
    SUBJECT_NUMBER = 15,
    NUMBERS
};

struct details {
    int role; /* the subject's */
    poold_channel_options channel;
    size_t queued; /* before the scenario runs */
    bool is_empty, keeps;
    bool is_warm; /* the subject has made the call before, so it takes the fast path */
};

/* This is shared with the subject's process. */
static struct results {
    bool was_sent[NUMBERS];
    int by_subject[NUMBERS], by_rival[NUMBERS];
} * results;

static poold_channel *sender, *receiver; /* the rival's */
static uint64_t next_number;
static poold_channel *channel; /* the subject's */
static poold_message outgoing;

static poold_channel *open_end(struct user user, int role)
{
    poold_channel *opened = NULL;
    poold_channel_options how = DETAILS->channel;
    how.size = sizeof how;
    how.ephemeral = 1;
    how.spin_us = -1;
    how.max_held = role == POOLD_RECV ? how.max_held : 0;
    assert_ok(poold_channel_open_with(user.client, "line", role, &how, &opened));
    return opened;
}

static poold_message numbered(struct user user, uint64_t number)
{
    poold_message message = {.slot.tag = number, .header_size = 40 + number};
    memset(message.header, (int)number + 1, message.header_size);
    if (!DETAILS->is_empty) {
        message.slot = frames_await_slot(user);
        number_write(&message.slot, number);
    }
    return message;
}

static uint64_t number_of(const poold_message *message)
{
    uint64_t number = message->slot.tag;
    assert_in_range(number, 0, NUMBERS - 1);
    assert_int_equal(message->header_size, 40 + number);
    for (size_t at = 0; at < message->header_size; at++)
        assert_int_equal(message->header[at], number + 1);
    return number;
}

static void release(struct user user, const poold_message *message)
{
    if (message->slot.handle)
        subject_succeeds(poold_release(user.client, message->slot.handle));
}

static void subject_sends(void)
{
    outgoing.keep = DETAILS->keeps;
    results->was_sent[SUBJECT_NUMBER] = subject_succeeds(poold_send_message(channel, &outgoing, 0));
    if (outgoing.slot.handle && (outgoing.keep || !results->was_sent[SUBJECT_NUMBER]))
        SUBJECT.slots[SUBJECT.count++] = outgoing.slot;
}

/* An evicted subject may read a slot, or an envelope, that is another's by now. */
static void subject_accepts(int error, const poold_message *message)
{
    if (error == POOLD_E_TIMEOUT || !subject_succeeds(error))
        return;
    bool is_evicted = trial.disruption == EVICTED_AND_RESUMED;
    results->by_subject[is_evicted ? 0 : number_of(message)] += !is_evicted;
    release(SUBJECT.user, message);
}

static void subject_receives(void)
{
    poold_message message;
    subject_accepts(poold_recv_message(channel, &message, 0), &message);
}

static void subject_reads_latest(void)
{
    poold_message message;
    subject_accepts(poold_latest(SUBJECT.user.client, "line", &message), &message);
}

static void subject_subscribes(void)
{
    poold_channel_close(open_end(SUBJECT.user, POOLD_RECV));
}

static void prepare(void)
{
    poold_message message;
    channel = open_end(SUBJECT.user, DETAILS->role);
    if (DETAILS->is_warm) {
        poold_channel *other = open_end(SUBJECT.user, POOLD_SEND + POOLD_RECV - DETAILS->role);
        poold_channel *own = channel;
        outgoing = numbered(SUBJECT.user, SUBJECT_NUMBER);
        channel = DETAILS->role == POOLD_SEND ? own : other;
        subject_sends();
        channel = DETAILS->role == POOLD_SEND ? other : own;
        subject_receives();
        assert_error(poold_recv_message(channel, &message, 0), POOLD_E_TIMEOUT);
        channel = own;
        *results = (struct results){0};
    }
    if (DETAILS->role == POOLD_SEND)
        outgoing = numbered(SUBJECT.user, SUBJECT_NUMBER);
}

static void set_up(void)
{
    *results = (struct results){0};
    next_number = 0;
    sender = open_end(trial.rival.user, POOLD_SEND);
    receiver = open_end(trial.rival.user, POOLD_RECV);
}

static void send_next(void)
{
    if (trial.rival.count)
        rival_release_down_to(trial.rival.count - 1);
    poold_message message = numbered(trial.rival.user, next_number);
    assert_ok(poold_send_message(sender, &message, AWAIT_MS));
    results->was_sent[next_number++] = true;
}

static void before_run(void)
{
    while (next_number < DETAILS->queued)
        send_next();
}

static void drain(void)
{
    poold_message message;
    while (poold_recv_message(receiver, &message, 0) == 0) {
        results->by_rival[number_of(&message)]++;
        if (!DETAILS->is_empty)
            number_read(&message.slot);
        release(trial.rival.user, &message);
    }
}

static void while_halted(void)
{
    send_next();
    drain();
    assert_int_equal(results->by_rival[next_number - 1], 1);
}

static void verify(void)
{
    bool competes = DETAILS->channel.mode == POOLD_QUEUE && DETAILS->role == POOLD_RECV;
    size_t lost = 0;
    while_halted();
    for (size_t number = 0; number < NUMBERS; number++) {
        int got = results->by_rival[number] + competes * results->by_subject[number];
        assert_in_range(got, 0,
                        results->was_sent[number] ||
                            (number == SUBJECT_NUMBER && !subject_is_unharmed()));
        lost += results->was_sent[number] && !got;
    }
    assert_in_range(
        lost, 0, !subject_is_unharmed() && (competes || trial.disruption == EVICTED_AND_RESUMED));
    if (DETAILS->channel.history) {
        poold_message latest;
        assert_ok(poold_latest(trial.rival.user.client, "line", &latest));
        assert_int_equal(number_of(&latest), next_number - 1);
        release(trial.rival.user, &latest);
    } else {
        rival_take_up_to(trial.slots); /* before closing, which would free what is stuck */
    }
    poold_channel_close(sender);
    poold_channel_close(receiver);
}

/* ---- Taking over ---- */

static void become_reader(void)
{
    poold_handle none = 0;
    SUBJECT.slots[SUBJECT.count++] = frames_take(SUBJECT.user, 't');
    assert_ok(poold_share(SUBJECT.user.client, SUBJECT.slots, &none, 0));
}

static void take_over(void)
{
    poold_handle reference = SUBJECT.slots->handle;
    if (subject_succeeds(poold_take_over(SUBJECT.user.client, SUBJECT.slots)))
        assert_int_not_equal(SUBJECT.slots->handle, reference);
}

/* ---- Taking over from a reader that is halted in its release ---- */

static poold_slot shared;
static poold_handle tickets[2];

static void share_with_subject(void)
{
    shared = frames_take(trial.rival.user, 't');
    assert_ok(poold_share(trial.rival.user.client, &shared, tickets, COUNT_OF(tickets)));
}

static void claim_reference(void)
{
    assert_ok(poold_claim(SUBJECT.user.client, tickets[0], SUBJECT.slots));
}

static void release_reference(void)
{
    subject_succeeds(poold_release(SUBJECT.user.client, SUBJECT.slots->handle));
}

static void verify_take_over(void)
{
    poold_client *client = trial.rival.user.client;
    poold_slot other;
    assert_error(poold_take_over(client, &shared), POOLD_E_BUSY);
    assert_ok(poold_claim(client, tickets[1], &other));
    assert_ok(poold_release(client, other.handle));
    AWAIT(poold_take_over(client, &shared) == 0);
    assert_filled(&shared, 't');
    assert_ok(poold_release(client, shared.handle));
}

/* ---- An acquire that drops what a lossy receiver has not taken ---- */

static void fill_the_pool(void)
{
    while (next_number < trial.slots)
        send_next();
}

static void subject_acquires(void)
{
    int error = poold_try_acquire(SUBJECT.user.pool, SUBJECT.slots);
    if (error != POOLD_E_EXHAUSTED || trial.disruption != OVERTAKEN_AND_RESUMED)
        SUBJECT.count = subject_succeeds(error);
}

static void open_as_sender(void)
{
    channel = open_end(SUBJECT.user, POOLD_SEND);
}

static void verify_drops(void)
{
    rival_take_up_to(trial.slots);
    assert_in_range(poold_channel_dropped(receiver), trial.slots - 1, trial.slots);
    poold_channel_close(sender);
    poold_channel_close(receiver);
}

/* ---- A receive or a send that races a change of mode ---- */

static int conversion;
static poold_channel *subscriber;

static void subscribe(void)
{
    conversion = poold_channel_open_with(trial.rival.user.client, "line", POOLD_RECV,
                                         CHANNEL_OPTIONS(.mode = POOLD_BROADCAST), &subscriber);
    if (conversion)
        assert_error(conversion, POOLD_E_CONFLICT);
}

/* The message was the subject's if the channel has stayed a queue, and else the subscriber's. */
static void verify_mode(void)
{
    if (!subscriber && !conversion)
        subscribe();
    poold_channel *first = receiver;
    receiver = conversion ? receiver : subscriber;
    drain();
    assert_in_range(results->by_rival[0] + results->by_subject[0],
                    !conversion || subject_is_unharmed(), 1);
    assert_true(conversion || !results->by_subject[0]);
    poold_channel_close(subscriber);
    subscriber = NULL;
    conversion = 0;
    poold_channel_close(first);
    poold_channel_close(sender);
}

static poold_channel *publisher;

static void publish(void)
{
    conversion = poold_channel_open_with(trial.rival.user.client, "line", POOLD_SEND,
                                         CHANNEL_OPTIONS(.mode = POOLD_BROADCAST), &publisher);
    if (conversion)
        assert_error(conversion, POOLD_E_CONFLICT);
}

/* Whatever the mode is now, the receiver must get what was sent. */
static void verify_sent(void)
{
    drain();
    assert_in_range(results->by_rival[SUBJECT_NUMBER], subject_is_unharmed(), 1);
    poold_channel_close(publisher);
    publisher = NULL;
    conversion = 0;
    poold_channel_close(receiver);
    poold_channel_close(sender);
}

#define WITH(...)                                        \
    .set_up = set_up, .details = &(const struct details) \
    {                                                    \
        __VA_ARGS__                                      \
    }
#define SCENARIO(its_name, function, ...)                                        \
    .name = (its_name), .prepare = prepare, .run = (function), .most_in_use = 4, \
    .before_run = before_run, .while_halted = while_halted, .verify = verify, WITH(__VA_ARGS__)
#define SEND(name, ...) SCENARIO(name, subject_sends, POOLD_SEND, __VA_ARGS__)
#define RECV(name, ...) SCENARIO(name, subject_receives, POOLD_RECV, __VA_ARGS__, .queued = 1)
#define QUEUE .channel.mode = POOLD_QUEUE
#define BROADCAST .channel.mode = POOLD_BROADCAST
#define HISTORY BROADCAST, .channel.history = 1
#define LOSSY(its_name, ...)                                                                  \
    .name = (its_name), .prepare = open_as_sender, .run = subject_acquires, .most_in_use = 2, \
    .before_run = fill_the_pool, .verify = verify_drops,                                      \
    WITH(__VA_ARGS__, .channel.when_full = POOLD_FULL_DROP_OLDEST)

static const struct scenario scenarios[] = {
    {SEND("send with the pool's first header", QUEUE, .channel.timestamps = 1)},
    {SEND("fast send with a header", QUEUE, .is_warm = true)},
    {RECV("fast recv with a header", QUEUE, .is_warm = true)},
    {SEND("broadcast with a header", BROADCAST, .queued = 1)},
    {"take_over", become_reader, take_over, .most_in_use = 1},
    {"brokered take_over", become_reader, take_over, .most_in_use = 1, .setting = "mode=brokered"},
    {RECV("recv under a cap", BROADCAST, .channel.max_held = 1)},
    {SEND("empty send", QUEUE, .is_empty = true, .is_warm = true)},
    {LOSSY("acquire that drops from a broadcast", BROADCAST)},
    {LOSSY("acquire that drops from a queue", QUEUE)},
    {RECV("empty recv", QUEUE, .is_empty = true, .is_warm = true)},
    {SEND("send and keep", QUEUE, .keeps = true, .queued = 1)},
    {SEND("send to a history", HISTORY, .queued = 1)},
    {SCENARIO("latest", subject_reads_latest, POOLD_RECV, HISTORY, .queued = 1)},
    {SCENARIO("subscribing to a history", subject_subscribes, POOLD_RECV, HISTORY, .queued = 1)},
    {"recv that decides the mode", prepare, subject_receives, .most_in_use = 1,
     .before_run = before_run, .while_halted = subscribe, .verify = verify_mode,
     WITH(POOLD_RECV, .queued = 1)},
    {"send while the mode is decided", prepare, subject_sends, .most_in_use = 1,
     .while_halted = publish, .verify = verify_sent, WITH(.role = POOLD_SEND)},
    {"release before a take_over", claim_reference, release_reference, .most_in_use = 1,
     .set_up = share_with_subject, .verify = verify_take_over},
};

int main(int argc, char **argv)
{
    results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(results != MAP_FAILED);
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
