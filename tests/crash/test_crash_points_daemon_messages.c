/* The daemon is killed at each point of the requests for headers, histories, services and taking
 * over, and of a change of mode: see daemon_harness.h. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/crash/support/daemon_harness.h"

#define HEADER "a header"
#define OPTIONS(...) (&(poold_channel_options){.size = sizeof(poold_channel_options), __VA_ARGS__})
#define SERVICE OPTIONS(.mode = POOLD_SERVICE)
#define HISTORY OPTIONS(.history = 2)

static struct test_client *const subject = &fixture.subject, *const peer = &fixture.peer;
static poold_channel *sender, *receiver, *other_receiver;
static poold_message request;
static uint64_t call;

static poold_channel *open_end(struct test_client *user, int role, const poold_channel_options *how)
{
    poold_channel *channel = NULL;
    assert_ok(poold_channel_open_with(user->client, "line", role, how, &channel));
    return channel;
}

/* Makes a message of the subject's newest slot. */
static poold_message message_with(uint64_t tag)
{
    poold_message message = {.slot = *client_give_up(subject, 1), .header_size = sizeof HEADER};
    message.slot.tag = tag;
    memcpy(message.header, HEADER, sizeof HEADER);
    return message;
}

static void send_tagged(uint64_t tag)
{
    poold_message message = message_with(tag);
    assert_ok(poold_send_message(sender, &message, 0));
}

static void send_new(uint64_t tag)
{
    client_acquire(subject, 1);
    send_tagged(tag);
}

static void accept_message(struct test_client *user, const poold_message *message, uint64_t tag)
{
    assert_int_equal(message->slot.tag, tag);
    assert_int_equal(message->header_size, sizeof HEADER);
    assert_string_equal(message->header, HEADER);
    *client_next_slot(user) = message->slot;
    client_accept(user, 1);
}

/* Requires that the receiver has just these messages, and that the subject has sent them. */
static void expect_tags(poold_channel *end, uint64_t first, uint64_t count)
{
    poold_message message;
    poold_sender who;
    for (uint64_t i = 0; i < count; i++) {
        assert_ok(poold_recv_message(end, &message, 0));
        accept_message(peer, &message, first + i);
        assert_int_equal(message.sequence, i + 1);
        assert_ok(poold_sender_info(peer->client, message.sender, &who));
        assert_string_equal(who.name, "subject");
    }
    assert_error(poold_recv_message(end, &message, 0), POOLD_E_TIMEOUT);
}

static void send_first(void)
{
    send_tagged(1);
}

static void expect_first(void)
{
    expect_tags(receiver, 1, 1);
}

static void hold_for_queue(void)
{
    sender = open_end(subject, POOLD_SEND, OPTIONS(.mode = POOLD_QUEUE, .timestamps = 1));
    receiver = open_end(peer, POOLD_RECV, NULL);
    client_acquire(subject, 1);
}

static void fill_queue(void)
{
    hold_for_queue();
    send_first();
}

static void send_and_keep(void)
{
    poold_message message = message_with(1);
    message.keep = 1;
    assert_ok(poold_send_message(sender, &message, 0));
    subject->slots[subject->count++] = message.slot;
}

static void open_queue(void)
{
    sender = open_end(subject, POOLD_SEND, OPTIONS(.mode = POOLD_QUEUE));
    receiver = open_end(peer, POOLD_RECV, NULL);
}

static void send_empty(void)
{
    assert_ok(poold_send_message(sender, &(poold_message){.slot.tag = 1}, 0));
}

/* The channel's own pool must go with its last user. */
static void expect_empty(void)
{
    poold_message message;
    assert_ok(poold_recv_message(receiver, &message, 0));
    assert_true(message.slot.tag == 1 && !message.slot.handle);
    assert_error(poold_recv_message(receiver, &message, 0), POOLD_E_TIMEOUT);
    poold_channel_close(sender);
    AWAIT(value_length(report(fixture.daemon, "stats", NULL), "pools") == 3);
}

/* ---- Histories ---- */

static void fill_history(void)
{
    sender = open_end(subject, POOLD_SEND, HISTORY);
    send_new(1);
    send_new(2);
}

static void hold_for_history(void)
{
    fill_history();
    client_acquire(subject, 1);
}

static void send_third(void)
{
    send_tagged(3);
}

static void subscribe(void)
{
    receiver = open_end(peer, POOLD_RECV, OPTIONS(.mode = POOLD_BROADCAST));
}

static void purge(void)
{
    report(fixture.daemon, "purge", value_of("{s:s}", "channel", "line"));
}

static void expect_history(void)
{
    expect_tags(receiver, 1, 2);
    purge();
}

static void expect_newer_history(void)
{
    subscribe();
    expect_tags(receiver, 2, 2);
    purge();
}

static void read_latest(void)
{
    poold_message message;
    assert_ok(poold_latest(peer->client, "line", &message));
    accept_message(peer, &message, 2);
}

static void start_history(void)
{
    sender = open_end(subject, POOLD_SEND, HISTORY);
}

static void use_history(void)
{
    send_new(1);
    send_new(2);
    expect_history();
}

/* ---- Deciding the mode, and the subscribers' limits ---- */

static void open_undecided(void)
{
    receiver = open_end(peer, POOLD_RECV, NULL);
    other_receiver = open_end(peer, POOLD_RECV, NULL);
}

static void open_publisher(void)
{
    sender = open_end(subject, POOLD_SEND, OPTIONS(.mode = POOLD_BROADCAST, .depth = 1));
}

static void expect_both_subscribed(void)
{
    send_new(1);
    client_acquire(subject, 1);
    assert_error(poold_send_slot(sender, subject->slots, 0), POOLD_E_TIMEOUT);
    expect_first();
    expect_tags(other_receiver, 1, 1);
}

static void fill_undecided(void)
{
    sender = open_end(subject, POOLD_SEND, NULL);
    send_new(1);
}

static void close_sender(void)
{
    poold_channel_close(sender);
}

static void expect_one_close(void)
{
    poold_peers peers;
    assert_ok(poold_channel_peers(receiver, &peers));
    assert_true(peers.senders == 0 && peers.senders_closed == 1 && peers.senders_died == 0);
}

static struct child *other_sender;

/* So the next daemon sees this sender go before it gets the subject's close again. */
static void die_with_the_daemon(struct child *parent, void *unused)
{
    (void)unused;
    struct test_client other = {.client = daemon_connect(fixture.daemon, "other")};
    struct pollfd daemon = {(int)syscall(SYS_pidfd_open, fixture.daemon->pid, 0), POLLIN, 0};
    require(daemon.fd >= 0);
    open_end(&other, POOLD_SEND, NULL);
    child_post(parent, 0);
    poll(&daemon, 1, -1);
    raise(SIGKILL);
}

static void open_two_senders(void)
{
    open_queue();
    child_take(other_sender = child_start(die_with_the_daemon, NULL));
}

static void close_one_and_kill_the_other(void)
{
    close_sender();
    child_kill(other_sender);
}

static void expect_a_close_and_a_death(void)
{
    poold_peers peers;
    assert_ok(poold_channel_peers(receiver, &peers));
    assert_true(peers.senders == 0 && peers.senders_closed == 1 && peers.senders_died == 1);
}

/* ---- Lossy subscribers, and taking over ---- */

static void exhaust_the_pool(void)
{
    sender = open_end(subject, POOLD_SEND, OPTIONS(.mode = POOLD_BROADCAST, .ephemeral = 1));
    receiver = open_end(peer, POOLD_RECV, OPTIONS(.when_full = POOLD_FULL_DROP_OLDEST));
    client_acquire(subject, SCENARIO_SLOTS - 1);
    send_first();
    close_sender();
}

static void acquire(void)
{
    client_acquire(subject, 1);
}

/* The channel goes, since a kill may leave the drop out of its count. */
static void acquire_and_unsubscribe(void)
{
    acquire();
    poold_channel_close(receiver);
}

static void become_reader(void)
{
    poold_handle none = 0;
    acquire();
    assert_ok(poold_share(subject->client, subject->slots, &none, 0));
}

static void take_over(void)
{
    assert_ok(poold_take_over(subject->client, subject->slots));
    assert_int_equal(poold_is_shared(subject->client, subject->slots->handle), 0);
}

/* ---- Services ---- */

static void hold_request(void)
{
    receiver = open_end(peer, POOLD_RECV, SERVICE);
    sender = open_end(subject, POOLD_SEND, SERVICE);
    acquire();
}

static void start_call(void)
{
    poold_message message = message_with(1);
    assert_ok(poold_call_start(sender, &message, 0, &call));
}

static void queue_request(void)
{
    hold_request();
    start_call();
}

static void take_request(void)
{
    assert_ok(poold_recv_message(receiver, &request, 0));
    assert_int_equal(request.call, call);
}

static void hold_reply(void)
{
    queue_request();
    take_request();
}

static void reply(void)
{
    request.slot.tag = 2;
    assert_ok(poold_reply(receiver, &request));
}

static void queue_reply(void)
{
    hold_reply();
    reply();
}

static void finish_call(void)
{
    poold_message message;
    assert_ok(poold_call_finish(sender, call, &message, 0));
    accept_message(subject, &message, 2);
    assert_error(poold_call_finish(sender, 0, &message, 0), POOLD_E_TIMEOUT);
    assert_error(poold_recv_message(receiver, &message, 0), POOLD_E_TIMEOUT);
}

static void reply_and_finish(void)
{
    reply();
    finish_call();
}

static void serve_and_finish(void)
{
    take_request();
    reply_and_finish();
}

static void hold_unwanted_reply(void)
{
    hold_reply();
    poold_call_cancel(sender, call);
}

static void close_server(void)
{
    poold_channel_close(receiver);
}

static void expect_no_server(void)
{
    assert_error(poold_call_finish(sender, call, &request, AWAIT_MS), POOLD_E_NO_SERVER);
}

static struct scenario scenarios[] = {
    {"a send with a header", hold_for_queue, send_first, expect_first, .in_use = 1,
     .kills_successor = true},
    {"mapping the envelopes", hold_for_queue, send_first, expect_first, .in_use = 1,
     .is_direct = true},
    {"a receive with a header", fill_queue, expect_first, .in_use = 1},
    {"a send that keeps", hold_for_queue, send_and_keep, expect_first, .in_use = 1},
    {"a send to a history", hold_for_history, send_third, expect_newer_history, .in_use = 2,
     .kills_successor = true},
    {"a channel's first empty message", open_queue, send_empty, expect_empty, .is_direct = true},
    {"subscribing to a history", fill_history, subscribe, expect_history, .in_use = 2},
    {"latest", fill_history, read_latest, purge, .in_use = 2, .kills_successor = true},
    {"starting a history", subscribe, start_history, use_history, .is_direct = true},
    {"a publisher that decides the mode", open_undecided, open_publisher, expect_both_subscribed,
     .is_direct = true},
    {"a subscriber that decides the mode", fill_undecided, subscribe, expect_first, .in_use = 1},
    {"a sender's close", open_queue, close_sender, expect_one_close, .in_use = 0},
    {"a close beside a death", open_two_senders, close_one_and_kill_the_other,
     expect_a_close_and_a_death, .in_use = 0},
    {"take_over", become_reader, take_over, .in_use = 1, .kills_successor = true},
    {"an acquire that drops", exhaust_the_pool, acquire_and_unsubscribe,
     .in_use = SCENARIO_SLOTS - 1},
    {"a request", hold_request, start_call, serve_and_finish, .in_use = 1},
    {"taking a request", queue_request, take_request, reply_and_finish, .in_use = 1},
    {"a reply", hold_reply, reply, finish_call, .in_use = 1, .kills_successor = true},
    {"taking a reply", queue_reply, finish_call, .in_use = 1},
    {"a reply to a cancelled call", hold_unwanted_reply, reply, .in_use = 0},
    {"the last server's close", queue_request, close_server, expect_no_server, .in_use = 0},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        scenarios[i].event = "deep_channels"; /* the default depth is more than the pool has */
    return daemon_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
