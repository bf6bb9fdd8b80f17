/* Senders and receivers are killed and stopped at random while they run at full speed. Each sender
 * process numbers its slots, and the receivers verify the bytes and the order. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"

#define ROUNDS 40
#define PROCESSES 6 /* even ones send; the last two speak the plain protocol */
#define MOST_STARTS (PROCESSES + ROUNDS)
#define MOST_SENT (UINT64_C(1) << 22)
#define SLOTS 40

static struct shared {
    struct channel_fixture fixture;
    int mode, when_full;
    unsigned starts;
    atomic_bool is_over;
    _Atomic uint64_t sent[MOST_STARTS];
    _Atomic uint64_t received[PROCESSES];
    _Atomic uint64_t distinct;
    _Atomic uint64_t seen[MOST_STARTS * MOST_SENT / 64];
} * shared;

static struct channel_fixture fixture_for(size_t process)
{
    return (struct channel_fixture){shared->fixture.daemon,
                                    process < PROCESSES - 2 ? "" : "plain sender plain receiver"};
}

static int policy_for(size_t process)
{
    return shared->mode == POOLD_BROADCAST && process == 1 ? POOLD_FULL_WAIT : shared->when_full;
}

static void keep_sending(struct child *parent, void *process)
{
    uint64_t start = shared->starts;
    struct endpoint end =
        sender_open(fixture_for(*(size_t *)process), CHANNEL_OPTIONS(.mode = shared->mode));
    child_post(parent, 0);
    for (uint64_t i = 0; i < MOST_SENT && !shared->is_over; i++) {
        assert_ok(endpoint_send(&end, start * MOST_SENT + i, AWAIT_MS));
        shared->sent[start]++;
    }
    endpoint_close(&end);
}

static void mark_received(uint64_t number)
{
    uint64_t bit = UINT64_C(1) << number % 64;
    if (!(atomic_fetch_or(&shared->seen[number / 64], bit) & bit))
        shared->distinct++;
    else if (shared->mode == POOLD_QUEUE)
        FAIL("slot number %#llx arrived twice", (unsigned long long)number);
}

static void keep_receiving(struct child *parent, void *context)
{
    size_t process = *(size_t *)context;
    uint64_t next[MOST_STARTS] = {0};
    struct endpoint end =
        receiver_open(fixture_for(process),
                      CHANNEL_OPTIONS(.mode = shared->mode, .depth = 4,
                                      .when_full = policy_for(process), .report_no_sender = 1));
    bool gets_all = shared->mode == POOLD_BROADCAST && policy_for(process) == POOLD_FULL_WAIT;
    child_post(parent, 0);
    poold_slot slot;
    int error;
    while (!(error = endpoint_recv(&end, &slot, AWAIT_MS))) {
        uint64_t number = number_read(&slot), start = number / MOST_SENT;
        assert_true(start < MOST_STARTS && number >= next[start]);
        if (gets_all && next[start])
            assert_int_equal(number, next[start]);
        next[start] = number + 1;
        mark_received(number);
        shared->received[process]++;
        number_read(&slot);
        endpoint_release(&end, &slot);
    }
    assert_error(error, POOLD_E_NO_SENDER);
    endpoint_close(&end);
}

static struct child *start_process(size_t process)
{
    struct child *child = child_start(process % 2 ? keep_receiving : keep_sending, &process);
    child_take(child);
    shared->starts++;
    return child;
}

static void await_traffic(uint64_t count)
{
    uint64_t goal = shared->distinct + count;
    AWAIT(shared->distinct >= goal);
}

/* Returns how many receivers it killed. */
static uint64_t kill_and_stop_at_random(struct child **processes)
{
    unsigned seed = (unsigned)getpid();
    uint64_t killed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        size_t process = (size_t)rand_r(&seed) % PROCESSES;
        int choice = rand_r(&seed) % 3;
        await_traffic(20);
        if (choice) {
            child_pause(processes[process]);
            if (shared->mode == POOLD_QUEUE || policy_for(process) != POOLD_FULL_WAIT)
                await_traffic(20);
        }
        if (choice == 1) {
            child_resume(processes[process]);
            continue;
        }
        child_kill(processes[process]);
        processes[process] = start_process(process);
        killed += process % 2;
    }
    return killed;
}

static void run_with_kills(const char *route, int mode, int when_full)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(shared != MAP_FAILED);
    shared->fixture = channel_fixture_start(route, SLOTS, "");
    shared->mode = mode;
    shared->when_full = when_full;
    struct child *processes[PROCESSES];
    for (size_t process = 0; process < PROCESSES; process++)
        processes[process] = start_process(process);
    uint64_t killed = kill_and_stop_at_random(processes), sent = 0;
    shared->is_over = true;
    for (size_t process = 0; process < PROCESSES; process++)
        child_join(processes[process]);

    for (size_t start = 0; start < MOST_STARTS; start++)
        sent += shared->sent[start];
    /* A receiver may die with one slot, and a sender before it has counted one. */
    assert_true(shared->distinct <= sent + ROUNDS);
    if (mode == POOLD_QUEUE && when_full == POOLD_FULL_WAIT)
        assert_true(shared->distinct + killed >= sent);
    AWAIT(frames_stat(shared->fixture.daemon, "in_use") == 0);
    AWAIT(frames_stat(shared->fixture.daemon, "references") == 0);
    assert_int_equal(channel_stat(shared->fixture, "queued"), 0);
    assert_frames_drain(shared->fixture.daemon, SLOTS);
    channel_fixture_finish(shared->fixture);
    munmap(shared, sizeof *shared);
}

static void a_queue_delivers_each_slot_once(void **state)
{
    run_with_kills(*state, POOLD_QUEUE, POOLD_FULL_WAIT);
}

static void a_dropping_queue_delivers_none_twice(void **state)
{
    run_with_kills(*state, POOLD_QUEUE, POOLD_FULL_DROP_OLDEST);
}

static void a_broadcast_leaves_no_gap_for_a_subscriber_that_waits(void **state)
{
    run_with_kills(*state, POOLD_BROADCAST, POOLD_FULL_DROP_OLDEST);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(a_queue_delivers_each_slot_once),
        TEST_BOTH_MODES(a_dropping_queue_delivers_none_twice),
        TEST_BOTH_MODES(a_broadcast_leaves_no_gap_for_a_subscriber_that_waits),
    };
    return RUN_TESTS(tests, argc, argv);
}
