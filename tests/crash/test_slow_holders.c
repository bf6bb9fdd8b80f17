/* A holder is alive, but slow or paused, while another client keeps the pool busy. The holder's
 * slots and bytes must stay as they are. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/crash/support/tracer.h"
#include "tests/support/channel_fixture.h"

#define SLOTS 6
#define HELD 4
#define PAUSE_MS (getenv("POOLD_TORTURE") ? 61000 : 200)

/* Overwrites every slot that can be had, which must be `count` of them. */
static void churn(struct user user, size_t count, int fill)
{
    poold_slot slots[SLOTS];
    for (size_t i = 0; i < count; i++)
        slots[i] = frames_take(user, fill);
    assert_none_free(user);
    assert_ok(poold_release_many(user.client, slots, count));
}

static void breakpoint(void)
{
}

static void be_debugged(struct child *parent, void *daemon)
{
    struct user user = frames_open(daemon, "debugged");
    poold_slot slots[HELD];
    for (int i = 0; i < HELD; i++)
        slots[i] = frames_take(user, 'a' + i);
    tracer_run_traced(parent, breakpoint);
    for (int i = 0; i < HELD; i++)
        assert_filled(&slots[i], 'a' + i);
    assert_ok(poold_release_many(user.client, slots, HELD));
    frames_cycle(user);
    assert_ok(report_try(user.client, "ping", NULL, NULL));
    poold_disconnect(user.client);
}

static void a_holder_paused_in_a_debugger_keeps_its_slots_and_data(void **mode)
{
    struct daemon *daemon = frames_start(*mode, SLOTS, "leak_after = 100ms");
    struct tracee debugged = {.child = child_start(be_debugged, daemon)};
    tracer_attach(&debugged);
    struct user user = frames_open(daemon, "busy");
    for (int64_t end = now_ms() + PAUSE_MS; now_ms() < end; usleep(20000))
        churn(user, SLOTS - HELD, 'x');
    tracer_finish(&debugged);
    tracer_detach(&debugged);
    child_join(debugged.child);
    churn(user, SLOTS, 'y');
    assert_int_equal(report_count(daemon, "leak"), 0);
    finish_all_free(daemon, user.client);
}

/* The writer goes through the whole pool between any two bytes that the reader reads. */
static void what_a_slow_reader_reads_does_not_change(void **mode)
{
    struct channel_fixture fixture = channel_fixture_start(*mode, SLOTS, "");
    struct endpoint reader = receiver_open(fixture, SUBSCRIBER(1, POOLD_FULL_DROP_OLDEST));
    struct endpoint writer = sender_open(fixture, NULL);
    poold_slot slot = frames_take(writer.user, 'r');
    assert_ok(poold_send_slot(writer.channel, &slot, 0));
    assert_ok(endpoint_recv(&reader, &slot, 0));
    for (size_t at = 0; at < slot.size; at++) {
        endpoint_send_run(&writer, at, 1);
        churn(writer.user, SLOTS - 1, (int)at); /* the queued message gives way */
        assert_int_equal(((const char *)slot.data)[at], 'r');
    }
    assert_filled(&slot, 'r');
    endpoint_release(&reader, &slot);
    assert_int_equal(poold_channel_dropped(reader.channel), FRAME_SIZE);
    endpoint_close(&reader);
    endpoint_close(&writer);
    channel_fixture_finish(fixture);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_holder_paused_in_a_debugger_keeps_its_slots_and_data),
        TEST_BOTH_MODES(what_a_slow_reader_reads_does_not_change),
    };
    return RUN_TESTS(tests, argc, argv);
}
