/* Tests that the kernel keeps a client that only reads a pool from writing it, and nobody else. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"
#include "tests/support/ticket_helpers.h"

#define GROWING "max_slots = 4096\ngrow_by = 1"

/* Has the kernel try the write, which then gives an error instead of a signal. */
static bool can_write(const poold_slot *slot)
{
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], slot->data, 1) == 1);
    bool is_written = read(ends[0], slot->data, 1) == 1;
    require(is_written || errno == EFAULT);
    close(ends[0]);
    close(ends[1]);
    return is_written;
}

/* The pool is left for the library to open. */
static struct endpoint listener(struct channel_fixture fixture,
                                const poold_channel_options *options)
{
    struct endpoint end = {.user.client = daemon_connect(fixture.daemon, "listener")};
    assert_ok(poold_channel_open_with(end.user.client, "line", POOLD_RECV, options, &end.channel));
    return end;
}

static poold_slot pass(struct endpoint *sender, struct endpoint *receiver, uint64_t number)
{
    poold_slot slot;
    assert_ok(endpoint_send(sender, number, 0));
    assert_ok(poold_recv(receiver->channel, &slot, 0));
    assert_int_equal(number_read(&slot), number);
    return slot;
}

static void scribble(struct child *parent, void *fixture)
{
    struct endpoint end = listener(*(struct channel_fixture *)fixture, SUBSCRIBER(4, 0));
    poold_slot slot;
    child_post(parent, 0);
    assert_ok(poold_recv(end.channel, &slot, AWAIT_MS));
    require(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    signal(SIGSEGV, SIG_DFL);
    ++*(volatile char *)slot.data;
}

static void a_subscribers_write_reaches_nobody(void **mode)
{
    struct channel_fixture fixture = channel_fixture_start(*mode, 4, "");
    struct child *scribbler = child_start(scribble, &fixture);
    child_take(scribbler);
    struct endpoint other = receiver_open(fixture, SUBSCRIBER(4, 0));
    struct endpoint sender = sender_open(fixture, NULL);
    poold_slot slot = pass(&sender, &other, 7);
    assert_int_equal(child_wait(scribbler), 128 + SIGSEGV);
    assert_int_equal(number_read(&slot), 7);
    assert_false(can_write(&slot)); /* though it has opened the pool for writing */
    endpoint_release(&other, &slot);
    endpoint_close(&other);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_protected_subscriber_needs_no_daemon(void **state)
{
    bool read_only = strcmp(*state, "read_only") == 0;
    struct channel_fixture fixture = channel_fixture_start("direct", 4, "");
    struct endpoint end =
        listener(fixture, CHANNEL_OPTIONS(.mode = POOLD_BROADCAST, .read_only = read_only));
    struct endpoint sender = sender_open(fixture, NULL);
    poold_slot slot = pass(&sender, &end, 0);
    child_pause(fixture.daemon->program->child);
    for (uint64_t number = 1; number < 20; number++) {
        assert_false(can_write(&slot));
        assert_ok(poold_release(end.user.client, slot.handle));
        slot = pass(&sender, &end, number);
    }
    child_resume(fixture.daemon->program->child);
    assert_ok(poold_release(end.user.client, slot.handle));
    poold_disconnect(end.user.client);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_read_only_receiver_can_neither_write_nor_acquire(void **mode)
{
    struct channel_fixture fixture = channel_fixture_start(*mode, 4, "");
    struct endpoint end = listener(fixture, CHANNEL_OPTIONS(.read_only = true));
    struct endpoint sender = sender_open(fixture, NULL);
    for (uint64_t number = 0; number < 4; number++) {
        poold_slot slot = pass(&sender, &end, number);
        poold_pool_info info = {.size = sizeof info};
        assert_ok(poold_pool_of(end.user.client, slot.handle, &end.user.pool));
        assert_ok(poold_pool_get_info(end.user.pool, &info));
        assert_int_equal(info.direct, strcmp(*mode, "direct") == 0);
        assert_false(can_write(&slot));
        require(mprotect(info.base, 1, PROT_READ | PROT_WRITE) < 0 && errno == EACCES);
        assert_ok(poold_release(end.user.client, slot.handle));
        assert_error(poold_acquire(end.user.pool, &slot, 0), POOLD_E_DENIED);
    }
    poold_disconnect(end.user.client);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_reader_can_write_what_it_goes_on_to_acquire_or_claim(void **mode)
{
    struct channel_fixture fixture = channel_fixture_start(*mode, 4, "");
    struct endpoint sender = sender_open(fixture, CHANNEL_OPTIONS(.mode = POOLD_BROADCAST));
    for (int claims = 0; claims < 2; claims++) {
        struct endpoint end = receiver_open(fixture, NULL);
        for (int round = 0; round < 3; round++) { /* as the last reader, it frees the slot */
            poold_slot slot = pass(&sender, &end, 1);
            assert_int_equal(can_write(&slot), round > 0);
            endpoint_release(&end, &slot);
            if (claims)
                slot = ticket_claim(end.user.client, ticket_offer(sender.user, 't'));
            else
                assert_ok(poold_acquire(end.user.pool, &slot, 0));
            assert_true(can_write(&slot));
            endpoint_release(&end, &slot);
        }
        endpoint_close(&end);
    }
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void slots_that_others_have_added_can_be_reached_by_every_route(void **mode)
{
    enum {
        COUNT = 1500
    };
    static poold_slot slots[COUNT];
    struct channel_fixture fixture = channel_fixture_start(*mode, 1, GROWING);
    struct endpoint receiver = receiver_open(fixture, NULL);
    struct user taker = frames_open(fixture.daemon, "taker");
    struct user batcher = frames_open(fixture.daemon, "batcher");
    frames_cycle(taker);
    struct endpoint sender = sender_open(fixture, NULL);
    poold_slot first = pass(&sender, &receiver, 0);
    assert_ok(poold_acquire_many(sender.user.pool, slots, COUNT, 0));
    poold_slot last = pass(&sender, &receiver, 1);
    assert_true(can_write(&last));
    assert_ok(poold_release_many(sender.user.client, slots, COUNT));

    for (size_t i = 0; i < COUNT; i++)
        slots[i] = frames_take(taker, 't');
    assert_ok(poold_release_many(taker.client, slots, COUNT));
    for (size_t i = 0; i < COUNT; i += 100)
        assert_ok(poold_acquire_many(batcher.pool, slots + i, 100, 0));
    for (size_t i = 0; i < COUNT; i++)
        assert_filled(&slots[i], 't');
    assert_ok(poold_release_many(batcher.client, slots, COUNT));
    endpoint_release(&receiver, &first);
    endpoint_release(&receiver, &last);
    poold_disconnect(taker.client);
    poold_disconnect(batcher.client);
    endpoint_close(&receiver);
    endpoint_close(&sender);
    channel_fixture_finish(fixture);
}

static void a_sender_can_write_a_new_slot_that_it_dropped_for_another(void **state)
{
    (void)state;
    struct channel_fixture fixture = channel_fixture_start("direct", 1, GROWING);
    const poold_channel_options *lossy =
        CHANNEL_OPTIONS(.depth = 1, .when_full = POOLD_FULL_DROP_OLDEST);
    struct endpoint early = sender_open(fixture, lossy), late = sender_open(fixture, lossy);
    poold_slot own = frames_take(early.user, 'e'), slots[200];
    assert_ok(poold_acquire_many(late.user.pool, slots, COUNT_OF(slots), 0));
    assert_ok(endpoint_send(&late, 1, 0));
    assert_ok(poold_send_slot(early.channel, &own, 0));
    assert_ok(poold_acquire(early.user.pool, &own, 0));
    assert_true(can_write(&own));
    assert_ok(poold_release(early.user.client, own.handle));
    assert_ok(poold_release_many(late.user.client, slots, COUNT_OF(slots)));
    channel_purge(fixture);
    endpoint_close(&early);
    endpoint_close(&late);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_subscribers_write_reaches_nobody),
        TEST_WITH(a_protected_subscriber_needs_no_daemon, "default"),
        TEST_WITH(a_protected_subscriber_needs_no_daemon, "read_only"),
        TEST_BOTH_MODES(a_read_only_receiver_can_neither_write_nor_acquire),
        TEST_BOTH_MODES(a_reader_can_write_what_it_goes_on_to_acquire_or_claim),
        TEST_BOTH_MODES(slots_that_others_have_added_can_be_reached_by_every_route),
        TEST(a_sender_can_write_a_new_slot_that_it_dropped_for_another),
    };
    return RUN_TESTS(tests, argc, argv);
}
