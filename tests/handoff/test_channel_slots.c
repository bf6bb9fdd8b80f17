/* Tests what a channel carries, and what becomes of that when the sender or the receiver has
 * gone. */
#include <string.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"
#include "tests/support/procfs.h"

static void send_three(struct child *parent, void *fixture)
{
    struct endpoint sender = sender_open(*(struct channel_fixture *)fixture, NULL);
    endpoint_send_run(&sender, child_take(parent), 3);
    child_post(parent, 0);
    child_take(parent);
    endpoint_close(&sender);
}

static void what_is_queued_survives_its_senders_exit_or_death(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 6, "");
    for (uint64_t dies = 0; dies < 2; dies++) {
        struct child *sender = child_start(send_three, &fixture);
        child_post(sender, 3 * dies);
        child_take(sender);
        if (!dies)
            child_post(sender, 0);
        (dies ? child_kill : child_join)(sender);
    }
    AWAIT(value_length(report(fixture.daemon, "clients", NULL), "clients") == 0);
    json_t *why = report(fixture.daemon, "why", frames_named());
    assert_bool_at(why, "exhausted", true);
    assert_text_at(why, "holders.0.channel", "line");
    assert_text_at(why, "holders.0.state", "queued");
    assert_int_equal(total_count(value_array(why, "holders")), 6);
    assert_ledgers_sound(fixture.daemon);
    struct endpoint receiver = receiver_open(fixture, NULL);
    endpoint_expect_run(&receiver, 0, 6);
    assert_int_equal(report_count(fixture.daemon, "leak"), 0);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void what_is_queued_is_no_longer_the_senders_and_has_no_timer(void **state)
{
    struct channel_fixture fixture =
        channel_fixture_start(*state, 6, "per_client_max = 2\noffer_ttl = 1ms");
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 4);
    poold_slot slot;
    assert_ok(poold_acquire_with(sender.user.pool, &slot, 1, OPTIONS(.ttl_ms = 400)));
    number_write(&slot, 4);
    assert_ok(poold_send_slot(sender.channel, &slot, 0));
    assert_true(poold_release(sender.user.client, slot.handle) < 0);
    assert_true(poold_send_slot(sender.channel, &slot, 0) < 0);
    size_t count = 1;
    assert_ok(poold_release_all(sender.user.client, NULL, &count));
    assert_int_equal(count, 0);
    assert_ok(poold_close(sender.user.pool));
    await_deadlines(fixture.daemon, 400);
    assert_error(poold_destroy(sender.user.client, "frames", 0), POOLD_E_BUSY);
    struct endpoint receiver = receiver_open(fixture, NULL);
    endpoint_expect_run(&receiver, 0, 5);
    assert_empty(&receiver);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void receive_one(struct child *parent, void *fixture)
{
    struct endpoint receiver = receiver_open(*(struct channel_fixture *)fixture, NULL);
    assert_ok(endpoint_recv(&receiver, &(poold_slot){0}, 0));
    child_post(parent, 0);
    child_linger();
}

static void a_dead_receiver_leaks_what_it_held_and_leaves_the_rest(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 4, "");
    struct endpoint sender = sender_open(fixture, NULL);
    endpoint_send_run(&sender, 0, 3);
    struct child *doomed = child_start(receive_one, &fixture);
    child_take(doomed);
    child_kill(doomed);
    AWAIT(report_count(fixture.daemon, "leak") == 1);
    json_t *leak = value_only(report_events(fixture.daemon, "leak"));
    assert_text_at(leak, "client", "receiver");
    assert_text_at(leak, "acquired.client", "sender");
    assert_text_at(leak, "sent.client", "sender");
    struct endpoint next = receiver_open(fixture, NULL);
    endpoint_expect_run(&next, 1, 2);
    endpoint_close(&next);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static struct channel_fixture two_pools(const char *route, const char *channel)
{
    const char *other = strcmp(route_mode(route), "direct") ? "direct" : "brokered";
    return channel_fixture_start(
        route, 8, text_of("%s[channel line]\n%s", pool_config("notes", other, 64, 8), channel));
}

static void one_batch_carries_pools_that_the_receiver_has_not_opened(void **state)
{
    for (int round = 0; round < 4; round++) {
        struct channel_fixture fixture = two_pools(*state, round / 2 ? "mode = broadcast" : "");
        struct endpoint sender = sender_open(fixture, NULL);
        poold_pool *notes = open_pool(sender.user.client, "notes"), *opened = NULL;
        poold_client *client = daemon_connect(fixture.daemon, "receiver");
        poold_channel *in = NULL;
        assert_ok(poold_channel_open_with(client, "line", POOLD_RECV,
                                          CHANNEL_OPTIONS(.read_only = round % 2), &in));
        poold_slot slots[8];
        for (size_t i = 0; i < 8; i++) {
            assert_ok(poold_acquire(i % 3 ? notes : sender.user.pool, &slots[i], 0));
            number_write(&slots[i], i);
        }
        size_t count = 0;
        assert_ok(poold_send_many(sender.channel, slots, 8, 0, NULL));
        assert_ok(poold_recv_many(in, slots, 8, 0, &count));
        assert_int_equal(count, 8);
        for (size_t i = 0; i < 8; i++)
            assert_int_equal(number_read(&slots[i]), i);
        poold_pool_info info = {.size = sizeof info};
        assert_ok((round % 2 ? poold_open_read_only : poold_open)(client, "notes", &opened));
        assert_ok(poold_pool_get_info(opened, &info));
        assert_int_equal(info.read_only, round % 2);
        assert_ok(poold_release_many(client, slots, 8));
        assert_length_at(channel_report(fixture), "pools", 2);
        endpoint_close(&sender);
        finish_all_free(fixture.daemon, client);
    }
}

static void send_assembly(struct endpoint *sender, int expected)
{
    poold_source sources[] = {{sender->user.pool, NULL},
                              {open_pool(sender->user.client, "notes"), NULL}};
    poold_slot slots[2];
    assert_ok(poold_acquire_assembly(sender->user.client, sources, 2, slots, NULL));
    memset(slots[1].data, 'p', slots[1].size);
    assert_true(poold_send_slot(sender->channel, &slots[1], 0) < 0);
    assert_error(poold_send_slot(sender->channel, &slots[0], 0), expected);
    if (expected)
        endpoint_release(sender, &slots[0]);
}

static void an_assembly_travels_and_is_dropped_whole(void **state)
{
    struct channel_fixture fixture = two_pools(*state, "depth = 2\nwhen_full = drop_oldest");
    struct endpoint sender = sender_open(fixture, NULL);
    for (int i = 0; i < 12; i++)
        send_assembly(&sender, 0);
    endpoint_close(&sender);
    AWAIT(value_length(report(fixture.daemon, "clients", NULL), "clients") == 0);
    assert_int_equal(report_stat(fixture.daemon, "notes", "in_use"), 2);
    assert_ledgers_sound(fixture.daemon);

    struct endpoint plain =
        receiver_open((struct channel_fixture){fixture.daemon, "plain receiver"}, NULL);
    json_t *error = wire_refused(plain.session.wire, "recv", endpoint_named(&plain, NULL));
    assert_text_at(error, "code", "not_open");
    assert_text_at(error, "pool", "notes");
    endpoint_close(&plain);
    struct endpoint receiver = receiver_open(fixture, NULL);
    poold_slot parent, part;
    size_t count = 0;
    assert_ok(endpoint_recv(&receiver, &parent, 0));
    assert_ok(poold_parts(receiver.user.client, parent.handle, &part, 1, &count));
    assert_int_equal(count, 1);
    assert_filled(&part, 'p');
    endpoint_release(&receiver, &parent);
    assert_int_equal(channel_purge(fixture), 1);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void an_assembly_is_not_broadcast(void **state)
{
    struct channel_fixture fixture = two_pools(*state, "mode = broadcast");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    send_assembly(&sender, POOLD_E_INVALID);
    assert_empty(&receiver);
    endpoint_close(&sender);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

static void an_ephemeral_pool_lasts_while_its_slots_are_queued(void **state)
{
    struct channel_fixture fixture = channel_fixture_start(*state, 1, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    poold_pool_definition brief = {
        sizeof brief, 64, 2, 2, WORDS(text_of("mode=%s", fixture.route)), 1};
    assert_ok(poold_open_or_create(sender.user.client, "brief", &brief, &sender.user.pool));
    endpoint_send_run(&sender, 0, 2);
    endpoint_close(&sender);
    await_deadlines(fixture.daemon, 150);
    endpoint_expect_run(&receiver, 0, 2);
    endpoint_close(&receiver);
    channel_fixture_finish(fixture);
}

/* Another thread may be in the middle of receiving one of its slots. */
static void a_pool_stays_mapped_when_a_receiver_closes_it(void **mode)
{
    struct channel_fixture fixture = channel_fixture_start(*mode, 2, "");
    struct endpoint sender = sender_open(fixture, NULL), receiver = receiver_open(fixture, NULL);
    poold_pool_info info = {.size = sizeof info};
    assert_ok(poold_pool_get_info(receiver.user.pool, &info));
    endpoint_send_run(&sender, 0, 1);
    size_t mappings = procfs_count_mappings(getpid(), "memfd:poold");
    assert_ok(poold_close(receiver.user.pool));
    assert_int_equal(procfs_count_mappings(getpid(), "memfd:poold"), mappings);

    poold_slot slot;
    assert_ok(endpoint_recv(&receiver, &slot, 0));
    assert_int_equal(number_read(&slot), 0);
    assert_in_range((uintptr_t)slot.data - (uintptr_t)info.base, 0, info.stride);
    endpoint_release(&receiver, &slot);
    endpoint_close(&receiver);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_ALL_ROUTES(what_is_queued_survives_its_senders_exit_or_death),
        TEST_BOTH_MODES(what_is_queued_is_no_longer_the_senders_and_has_no_timer),
        TEST_ALL_ROUTES(a_dead_receiver_leaks_what_it_held_and_leaves_the_rest),
        TEST_BOTH_MODES(one_batch_carries_pools_that_the_receiver_has_not_opened),
        TEST_BOTH_MODES(an_assembly_travels_and_is_dropped_whole),
        TEST_BOTH_MODES(an_assembly_is_not_broadcast),
        TEST_BOTH_MODES(an_ephemeral_pool_lasts_while_its_slots_are_queued),
        TEST_BOTH_MODES(a_pool_stays_mapped_when_a_receiver_closes_it),
    };
    return RUN_TESTS(tests, argc, argv);
}
