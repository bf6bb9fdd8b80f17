/* The daemon is killed at each write and system call that it makes for each kind of request, and
 * its successor is killed during recovery: see daemon_harness.h. */
#include <string.h>

#include "tests/crash/support/daemon_harness.h"

#define BATCH 3
#define TAG 77
#define LONG_MS 600000

static struct test_client *const subject = &fixture.subject, *const peer = &fixture.peer;
static poold_handle tickets[2];
static poold_channel *sender, *receivers[2];
static poold_pool *opened;
static poold_slot assembly[BATCH];

static void hold_one(void)
{
    client_acquire(subject, 1);
    subject->slots[0].tag = TAG;
}

static void hold_batch(void)
{
    client_acquire(subject, BATCH);
}

/* The daemon serves a pending acquire on a direct pool too. */
static void acquire_pending(void)
{
    poold_pending *pending = NULL;
    int error = 0;
    assert_ok(poold_acquire_start(subject->frames, 2, NULL, &pending));
    do
        await_readable(poold_pending_fd(pending));
    while ((error = poold_pending_finish(pending, client_next_slot(subject))) == POOLD_E_PENDING);
    assert_ok(error);
    client_mark(subject, 2);
}

static void assemble(void)
{
    poold_source sources[BATCH] = {
        {.pool = subject->frames}, {.pool = subject->parts}, {.pool = subject->frames}};
    assert_ok(poold_acquire_assembly(subject->client, sources, BATCH, assembly, NULL));
    *client_next_slot(subject) = assembly[0];
    client_mark(subject, 1);
}

static void release(void)
{
    size_t count = subject->count;
    assert_ok(poold_release_many(subject->client, client_give_up(subject, count), count));
}

static void hold_revoked(void)
{
    hold_one();
    report(fixture.daemon, "reclaim", value_of("{s:s}", "client", "subject"));
}

static void release_revoked(void)
{
    assert_error(poold_release(subject->client, client_give_up(subject, 1)->handle),
                 POOLD_E_REVOKED);
}

static void release_all(void)
{
    size_t count = 0;
    assert_ok(poold_release_all(subject->client, NULL, &count));
    assert_int_equal(count, BATCH);
    client_give_up(subject, BATCH);
}

static void release_later(void)
{
    assert_ok(poold_release_after(subject->client, client_give_up(subject, 1)->handle, LONG_MS));
}

static void offer(void)
{
    assert_ok(poold_offer_slot(subject->client, client_give_up(subject, 1), &tickets[0]));
}

static void hold_and_offer(void)
{
    hold_one();
    offer();
}

static void accept_tagged(struct test_client *user)
{
    assert_int_equal(client_next_slot(user)->tag, TAG);
    client_accept(user, 1);
}

static void claim(void)
{
    assert_ok(poold_claim(peer->client, tickets[0], client_next_slot(peer)));
    accept_tagged(peer);
}

static void share(void)
{
    assert_ok(poold_share(subject->client, &subject->slots[0], tickets, 2));
}

static void claim_both(void)
{
    claim();
    tickets[0] = tickets[1];
    claim();
}

static void become_reader(void)
{
    hold_one();
    assert_ok(poold_share(subject->client, &subject->slots[0], tickets, 0));
}

static poold_handle shared;

static void share_with_nobody(void)
{
    hold_one();
    shared = subject->slots[0].handle;
    assert_ok(poold_share(subject->client, &subject->slots[0], tickets, 0));
}

static void join(void)
{
    assert_ok(poold_join(peer->client, shared, client_next_slot(peer)));
    accept_tagged(peer);
}

static void offer_tied(void)
{
    poold_keeper keeper = 0;
    assert_ok(poold_get_keeper(peer->client, POOLD_THIS_CLIENT, &keeper));
    assert_ok(poold_offer_tied(subject->client, client_give_up(subject, 1), keeper, &tickets[0]));
}

static poold_channel *open_channel(struct test_client *user, int role, int mode)
{
    poold_channel *channel = NULL;
    poold_channel_options options = {.size = sizeof options, .mode = mode, .depth = BATCH};
    assert_ok(poold_channel_open_with(user->client, "line", role, &options, &channel));
    return channel;
}

static void open_receiver(void)
{
    receivers[0] = open_channel(peer, POOLD_RECV, POOLD_QUEUE);
}

static void subscribe(void)
{
    receivers[0] = open_channel(peer, POOLD_RECV, POOLD_BROADCAST);
}

static void hold_for_queue(void)
{
    sender = open_channel(subject, POOLD_SEND, POOLD_QUEUE);
    open_receiver();
    hold_batch();
}

static void send_all(void)
{
    size_t count = subject->count, sent = 0;
    for (size_t i = 0; i < count; i++)
        subject->slots[i].tag = TAG + i;
    assert_ok(poold_send_many(sender, client_give_up(subject, count), count, 0, &sent));
    assert_int_equal(sent, count);
}

static void fill_queue(void)
{
    hold_for_queue();
    send_all();
}

static void receive_batch(void)
{
    poold_slot *slots = client_next_slot(peer), extra;
    for (size_t total = 0, count = 0; total < BATCH; total += count)
        assert_ok(poold_recv_many(receivers[0], slots + total, BATCH - total, 0, &count));
    for (size_t i = 0; i < BATCH; i++)
        assert_int_equal(slots[i].tag, TAG + i);
    client_accept(peer, BATCH);
    assert_error(poold_recv(receivers[0], &extra, 0), POOLD_E_TIMEOUT);
}

static void hold_for_broadcast(void)
{
    sender = open_channel(subject, POOLD_SEND, POOLD_BROADCAST);
    subscribe();
    receivers[1] = open_channel(subject, POOLD_RECV, POOLD_BROADCAST);
    hold_one();
}

static void fill_broadcast(void)
{
    hold_for_broadcast();
    send_all();
}

static void receive_copy(struct test_client *user, poold_channel *channel)
{
    poold_slot extra;
    assert_ok(poold_recv(channel, client_next_slot(user), 0));
    accept_tagged(user);
    assert_error(poold_recv(channel, &extra, 0), POOLD_E_TIMEOUT);
}

static void fill_for_one(void)
{
    sender = open_channel(subject, POOLD_SEND, POOLD_BROADCAST);
    subscribe();
    hold_batch();
    send_all();
}

static void receive_copies(void)
{
    receive_copy(peer, receivers[0]);
    receive_copy(subject, receivers[1]);
}

static void close_receiver(void)
{
    poold_channel_close(receivers[0]);
}

static void hold_for_nobody(void)
{
    sender = open_channel(subject, POOLD_SEND, POOLD_BROADCAST);
    hold_one();
}

static void open_spare(void)
{
    assert_ok(poold_open(subject->client, "spare", &opened));
}

static void close_opened(void)
{
    assert_ok(poold_close(opened));
}

static void use_opened(void)
{
    poold_slot slots[BATCH];
    assert_ok(poold_acquire_many(opened, slots, BATCH, AWAIT_MS));
    for (size_t i = 0; i < BATCH; i++)
        memset(slots[i].data, 1, slots[i].size);
    assert_ok(poold_release_many(subject->client, slots, BATCH));
    close_opened();
}

static void create(void)
{
    poold_pool_definition definition = {
        .size = sizeof definition, .slot_size = 4096, .slots = BATCH};
    assert_ok(poold_open_or_create(subject->client, "made", &definition, &opened));
}

static void create_and_close(void)
{
    create();
    close_opened();
}

static void destroy(void)
{
    assert_ok(poold_destroy(subject->client, "made", 0));
}

static void set(void)
{
    assert_ok(poold_set(subject->client, "spare", "max_slots", "12"));
}

static void prewarm(void)
{
    assert_ok(poold_prewarm(opened, 6));
}

static void open_and_prewarm(void)
{
    open_spare();
    prewarm();
}

static void shrink(void)
{
    assert_ok(poold_shrink(opened, 2));
}

static void pin(void)
{
    assert_ok(poold_pin(opened, NULL));
}

static void define_as(const char *bytes, bool replaces)
{
    poold_template_definition definition = {.size = sizeof definition,
                                            .pool_name = "frames",
                                            .bytes = bytes,
                                            .length = strlen(bytes) + 1,
                                            .replace = replaces};
    assert_ok(poold_template_define(subject->client, "form", &definition));
}

static void define_draft(void)
{
    define_as("draft", false);
}

static void define(void)
{
    define_as("final", false);
}

static void redefine(void)
{
    define_as("final", true);
}

static void use_template(void)
{
    poold_template *form = NULL;
    assert_ok(poold_template_open(subject->client, "form", &form));
    assert_ok(poold_acquire_template(form, client_next_slot(subject), NULL));
    assert_string_equal(client_next_slot(subject)->data, "final");
    client_mark(subject, 1);
}

static poold_client *newcomer;

static void hello(void)
{
    newcomer = daemon_connect(fixture.daemon, "newcomer");
}

static void use_newcomer(void)
{
    assert_ok(poold_open(newcomer, "frames", &opened));
    poold_disconnect(newcomer);
}

static const struct scenario scenarios[] = {
    {"acquire", NULL, hold_one, .in_use = 1},
    {"a batch", NULL, hold_batch, .in_use = BATCH, .kills_successor = true},
    {"a batch within a quota", NULL, hold_batch, .in_use = BATCH,
     .setting = "per_client_max = 9\norder = fifo\nttl = 1h"},
    {"a pending acquire", NULL, acquire_pending, .in_use = 2, .is_direct = true},
    {"an assembly", NULL, assemble, .in_use = 2, .kills_successor = true},
    {"an assembly of direct pools", NULL, assemble, .in_use = 2, .is_direct = true},
    {"an acquire from a template", define, use_template, .in_use = 1},
    {"release", hold_batch, release, .kills_successor = true},
    {"the release of a revoked slot", hold_revoked, release_revoked, .kills_successor = true,
     .event = "revoked"},
    {"a strict release", hold_one, release, .setting = "audit = strict"},
    {"an assembly's release", assemble, release, .kills_successor = true},
    {"a reader's release", become_reader, release, .kills_successor = true},
    {"a release of all", hold_batch, release_all, .in_use = 0},
    {"a delayed release", hold_one, release_later, .in_use = 1, .delayed = 1,
     .kills_successor = true},
    {"offer", hold_one, offer, claim, .in_use = 1, .kills_successor = true},
    {"claim", hold_and_offer, claim, .in_use = 1, .kills_successor = true},
    {"share", hold_one, share, claim_both, .in_use = 1, .kills_successor = true},
    {"a reader's share", become_reader, share, claim_both, .in_use = 1},
    {"a tied offer", hold_one, offer_tied, claim, .in_use = 1, .setting = "offer_ttl = 1ms"},
    {"join", share_with_nobody, join, .in_use = 1, .kills_successor = true},
    {"send", hold_for_queue, send_all, receive_batch, .in_use = BATCH, .kills_successor = true},
    {"receive", fill_queue, receive_batch, .in_use = BATCH, .kills_successor = true},
    {"a subscriber's receive", fill_broadcast, receive_copies, .in_use = 1},
    {"broadcast", hold_for_broadcast, send_all, receive_copies, .in_use = 1,
     .kills_successor = true},
    {"a broadcast to nobody", hold_for_nobody, send_all, .in_use = 0},
    {"opening a channel", NULL, open_receiver, .in_use = 0},
    {"subscribing", NULL, subscribe, .in_use = 0},
    {"closing a channel", fill_for_one, close_receiver, .in_use = 0},
    {"open", NULL, open_spare, use_opened, .is_direct = true},
    {"close", open_spare, close_opened, .is_direct = true},
    {"pin", open_spare, pin, use_opened, .is_direct = true},
    {"creating a pool", NULL, create, use_opened, .is_direct = true, .kills_successor = true},
    {"destroy", create_and_close, destroy, .is_direct = true},
    {"set", NULL, set, .is_direct = true},
    {"prewarm", open_spare, prewarm, use_opened, .is_direct = true},
    {"shrink", open_and_prewarm, shrink, use_opened, .is_direct = true, .kills_successor = true},
    {"defining a template", NULL, define, use_template, .is_direct = true},
    {"replacing a template", define_draft, redefine, use_template, .is_direct = true},
    {"hello", NULL, hello, use_newcomer, .is_direct = true},
};

int main(int argc, char **argv)
{
    return daemon_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
