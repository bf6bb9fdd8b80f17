/* A circuit's entries are used again and again, and its counts have few bits. One thread plays both
 * ends, and reads its own counts, so that it can stop at just the message where one comes round. */
#include <signal.h>

#include "client/src/slots/circuit_end.h"
#include "tests/support/cache_helpers.h"
#include "tests/support/channel_fixture.h"

#define CHANNELS "[channel line]\ndepth = 8\n[channel back]\ndepth = 8"

struct pair {
    struct channel_fixture fixture;
    struct endpoint asking, answering;        /* on "line" */
    struct endpoint replying, awaiting_reply; /* the same two clients, on "back" */
    uint64_t number;
};

static struct pair pair_start(void)
{
    struct pair pair = {.fixture = channel_fixture_start("direct", 16, CHANNELS)};
    pair.awaiting_reply = pair.asking = sender_open(pair.fixture, NULL);
    pair.replying = pair.answering = receiver_open(pair.fixture, NULL);
    assert_ok(
        poold_channel_open(pair.replying.user.client, "back", POOLD_SEND, &pair.replying.channel));
    assert_ok(poold_channel_open(pair.awaiting_reply.user.client, "back", POOLD_RECV,
                                 &pair.awaiting_reply.channel));
    cache_await_first_sweep(pair.asking.user);
    return pair;
}

static void pair_finish(struct pair *pair)
{
    endpoint_close(&pair->asking);
    endpoint_close(&pair->answering);
    channel_fixture_finish(pair->fixture);
}

static struct poold_end_ *sending_end(const struct endpoint *end)
{
    return &pool_own(end->user.pool)->inlined.circuit.sending;
}

static bool is_open(const struct poold_end_ *end)
{
    return end->name && gate_is_open(&end_circuit(end)->gate);
}

/* Makes one of the four steps of a round trip, each of which is two calls. */
static void step(struct pair *pair, uint64_t number)
{
    struct endpoint *ends[] = {&pair->asking, &pair->answering, &pair->replying,
                               &pair->awaiting_reply};
    (number % 2 ? endpoint_expect_run : endpoint_send_run)(ends[number % 4], number / 2, 1);
}

static void step_until(struct pair *pair, uint64_t phase, uint32_t sent_out)
{
    int64_t deadline = now_ms() + AWAIT_MS;
    while (pair->number % 4 != phase || !is_open(sending_end(&pair->replying)) ||
           sender_sent(sending_end(&pair->asking)->word) != sent_out) {
        if (pair->number % 1024 == 0 && now_ms() > deadline)
            FAIL("no two-way circuit lasted for %u messages", sent_out);
        step(pair, pair->number++);
    }
}

/* After one lap, the entry that follows the last is the one with which the slot once joined. */
static void an_entry_of_the_last_lap_is_not_taken_for_a_joining_slot(void **state)
{
    (void)state;
    struct pair pair = pair_start();
    for (uint64_t phase = 0; phase < 4; phase++) {
        step_until(&pair, phase, CIRCUIT_ENTRIES);
        assert_ledgers_sound(pair.fixture.daemon);
        assert_int_equal(frames_stat(pair.fixture.daemon, "in_use"), phase % 2);
    }
    step(&pair, pair.number);
    pair_finish(&pair);
}

/* Makes a one-way circuit with no message under way look as if it had carried `more` besides. */
static void skip_messages(struct pair *pair, uint32_t more)
{
    struct pool_thread *sender = pool_own(pair->asking.user.pool);
    struct poold_end_ *sending = &sender->inlined.circuit.sending;
    struct poold_end_ *receiving = &pool_own(pair->answering.user.pool)->inlined.circuit.receiving;
    end_way(sending)->sender_word = sending->word += more * SENT_ONE;
    end_way(sending)->receiver_word = receiving->word += more * (RECEIVED_ONE + FREED_ONE);
    sender->received += more;
    sender->send_limit += more;
}

static void pass_one(struct pair *pair)
{
    endpoint_send_run(&pair->asking, pair->number, 1);
    endpoint_expect_run(&pair->answering, pair->number++, 1);
}

/* The daemon ends a circuit that is too old, but it may be stopped. */
static void a_sender_ends_its_circuit_before_its_count_overflows(void **state)
{
    (void)state;
    const uint32_t before_end = 2 << 16; /* the 16-bit counts come round meanwhile */
    struct pair pair = pair_start();
    const struct poold_end_ *end = sending_end(&pair.asking);
    int64_t deadline = now_ms() + AWAIT_MS;
    for (;; child_resume(pair.fixture.daemon->program->child)) {
        while (!is_open(end) || pool_own(pair.asking.user.pool)->inlined.circuit.is_two_way ||
               sender_sent(end->word) < CIRCUIT_ENTRIES) {
            assert_true(now_ms() < deadline);
            pass_one(&pair);
        }
        child_pause(pair.fixture.daemon->program->child);
        if (is_open(end))
            break;
    }
    skip_messages(&pair, CIRCUIT_MOST_SENT - before_end);
    uint32_t sent = 0;
    for (; end->way && sent < CIRCUIT_MOST_SENT + CIRCUIT_ENTRIES; pass_one(&pair))
        sent = sender_sent(end->word);
    child_resume(pair.fixture.daemon->program->child);
    assert_in_range(sent, CIRCUIT_MOST_SENT, CIRCUIT_MOST_SENT + CIRCUIT_ENTRIES - 1);
    pair_finish(&pair);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(an_entry_of_the_last_lap_is_not_taken_for_a_joining_slot),
        TEST(a_sender_ends_its_circuit_before_its_count_overflows),
    };
    return RUN_TESTS(tests, argc, argv);
}
