/* Senders and receivers at full speed are killed and stopped at random. Each life of a sender
 * numbers its slots, and receivers verify their bytes and their order. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/channel_fixture.h"

#define ROUNDS 40
#define SEATS 6 /* even ones send; the last two speak the plain protocol */
#define LIVES (SEATS + ROUNDS)
#define MOST_SENT (UINT64_C(1) << 22)
#define SLOTS 40

static struct arena {
    struct line line;
    int mode, when_full;
    unsigned lives;
    atomic_bool is_over;
    _Atomic uint64_t sent[LIVES];
    _Atomic uint64_t received[SEATS];
    _Atomic uint64_t distinct;
    _Atomic uint64_t seen[LIVES * MOST_SENT / 64];
} * arena;

static struct line line_at(size_t seat)
{
    return (struct line){arena->line.daemon, seat < SEATS - 2 ? "" : "plain sender plain receiver"};
}

static int policy_at(size_t seat)
{
    return arena->mode == POOLD_BROADCAST && seat == 1 ? POOLD_FULL_WAIT : arena->when_full;
}

static void keep_sending(struct child *parent, void *seat)
{
    uint64_t life = arena->lives;
    struct end end = line_sender(line_at(*(size_t *)seat), HOW(.mode = arena->mode));
    child_post(parent, 0);
    for (uint64_t i = 0; i < MOST_SENT && !arena->is_over; i++) {
        assert_ok(end_send(&end, life * MOST_SENT + i, AWAIT_MS));
        arena->sent[life]++;
    }
    end_leave(&end);
}

static void tally(uint64_t number)
{
    uint64_t bit = UINT64_C(1) << number % 64;
    if (!(atomic_fetch_or(&arena->seen[number / 64], bit) & bit))
        arena->distinct++;
    else if (arena->mode == POOLD_QUEUE)
        FAIL("slot number %#llx arrived twice", (unsigned long long)number);
}

static void keep_receiving(struct child *parent, void *context)
{
    size_t seat = *(size_t *)context;
    uint64_t next[LIVES] = {0};
    struct end end =
        line_receiver(line_at(seat), HOW(.mode = arena->mode, .depth = 4,
                                         .when_full = policy_at(seat), .report_no_sender = 1));
    bool gets_all = arena->mode == POOLD_BROADCAST && policy_at(seat) == POOLD_FULL_WAIT;
    child_post(parent, 0);
    poold_slot slot;
    int error;
    while (!(error = end_recv(&end, &slot, AWAIT_MS))) {
        uint64_t number = number_read(&slot), life = number / MOST_SENT;
        assert_true(life < LIVES && number >= next[life]);
        if (gets_all && next[life])
            assert_int_equal(number, next[life]);
        next[life] = number + 1;
        tally(number);
        arena->received[seat]++;
        number_read(&slot);
        end_release(&end, &slot);
    }
    assert_error(error, POOLD_E_NO_SENDER);
    end_leave(&end);
}

static struct child *fill_seat(size_t seat)
{
    struct child *child = child_start(seat % 2 ? keep_receiving : keep_sending, &seat);
    child_take(child);
    arena->lives++;
    return child;
}

static void await_traffic(uint64_t count)
{
    uint64_t goal = arena->distinct + count;
    AWAIT(arena->distinct >= goal);
}

/* Returns how many receivers it killed. */
static uint64_t torment(struct child **seats)
{
    unsigned seed = (unsigned)getpid();
    uint64_t killed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        size_t seat = (size_t)rand_r(&seed) % SEATS;
        int fate = rand_r(&seed) % 3;
        await_traffic(20);
        if (fate) {
            child_pause(seats[seat]);
            if (arena->mode == POOLD_QUEUE || policy_at(seat) != POOLD_FULL_WAIT)
                await_traffic(20);
        }
        if (fate == 1) {
            child_resume(seats[seat]);
            continue;
        }
        child_kill(seats[seat]);
        seats[seat] = fill_seat(seat);
        killed += seat % 2;
    }
    return killed;
}

static void run_arena(const char *route, int mode, int when_full)
{
    arena = mmap(NULL, sizeof *arena, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(arena != MAP_FAILED);
    arena->line = line_start(route, SLOTS, "");
    arena->mode = mode;
    arena->when_full = when_full;
    struct child *seats[SEATS];
    for (size_t seat = 0; seat < SEATS; seat++)
        seats[seat] = fill_seat(seat);
    uint64_t killed = torment(seats), sent = 0;
    arena->is_over = true;
    for (size_t seat = 0; seat < SEATS; seat++)
        child_join(seats[seat]);

    for (size_t life = 0; life < LIVES; life++)
        sent += arena->sent[life];
    /* A receiver may die with one slot, and a sender before it has counted one. */
    assert_true(arena->distinct <= sent + ROUNDS);
    if (mode == POOLD_QUEUE && when_full == POOLD_FULL_WAIT)
        assert_true(arena->distinct + killed >= sent);
    AWAIT(frames_stat(arena->line.daemon, "in_use") == 0);
    AWAIT(frames_stat(arena->line.daemon, "references") == 0);
    assert_int_equal(line_stat(arena->line, "queued"), 0);
    assert_frames_drain(arena->line.daemon, SLOTS);
    line_finish(arena->line);
    munmap(arena, sizeof *arena);
}

static void a_queue_delivers_each_slot_once(void **state)
{
    run_arena(*state, POOLD_QUEUE, POOLD_FULL_WAIT);
}

static void a_dropping_queue_delivers_none_twice(void **state)
{
    run_arena(*state, POOLD_QUEUE, POOLD_FULL_DROP_OLDEST);
}

static void a_broadcast_leaves_no_gap_for_a_subscriber_that_waits(void **state)
{
    run_arena(*state, POOLD_BROADCAST, POOLD_FULL_DROP_OLDEST);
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
