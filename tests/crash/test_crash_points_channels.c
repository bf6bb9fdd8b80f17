/* A client is halted anywhere in a send or a receive: see step_scene.h. Besides, nothing may arrive
 * twice or out of its sender's order, and nothing may be lost but what the victim had. */
#include <string.h>
#include <sys/mman.h>

#include "tests/crash/support/client_harness.h"

#define VICTIM (trial.victim)
#define DETAILS ((const struct details *)trial.act->details)

/* The slots' numbers. The rival's come first, in the order in which it sends them. */
enum {
    VICTIMS = 8,
    NUMBERS = VICTIMS + STEP_BATCH
};

struct details {
    int role, mode, when_full;
    size_t queued; /* before the act */
    size_t depth;
    size_t batch;   /* 0: the calls for one slot */
    bool is_warm;   /* it has made the same calls before, and so takes the fast path */
    bool is_polled; /* the witness waits for its descriptor */
    bool is_left;   /* the first witness closes its end when it overtakes */
};

/* Shared with the victim. */
static struct tally {
    bool was_sent[NUMBERS];
    int by_victim[NUMBERS], by_witness[2][NUMBERS];
} * tally;

/* The rival's ends. Witness 0 has the act's policy, and witness 1, of a broadcast, waits. */
static struct end sender, witnesses[2];
static uint64_t next_number;
static poold_channel *channel; /* the victim's */

static poold_channel *open_end(struct user user, const char *name, int role, int when_full)
{
    poold_channel *opened = NULL;
    size_t depth = when_full == DETAILS->when_full && DETAILS->depth ? DETAILS->depth : STEP_SLOTS;
    const poold_channel_options *how = HOW(.mode = DETAILS->mode, .when_full = when_full,
                                           .depth = depth, .ephemeral = 1, .spin_us = -1);
    assert_ok(poold_channel_open_with(user.client, name, role, how, &opened));
    return opened;
}

static void fill(size_t count)
{
    for (VICTIM.count = 0; VICTIM.count < count; VICTIM.count++) {
        VICTIM.slots[VICTIM.count] = frames_take(VICTIM.user, 0);
        number_write(&VICTIM.slots[VICTIM.count], VICTIMS + VICTIM.count);
    }
}

static void send_all(void)
{
    size_t sent = 0;
    if (DETAILS->batch)
        victim_succeeds(poold_send_many(channel, VICTIM.slots, VICTIM.count, AWAIT_MS, &sent));
    else
        sent = victim_succeeds(poold_send_slot(channel, VICTIM.slots, AWAIT_MS));
    memset(&tally->was_sent[VICTIMS], true, sent);
    VICTIM.count -= sent;
    memmove(VICTIM.slots, VICTIM.slots + sent, VICTIM.count * sizeof *VICTIM.slots);
}

static void receive(void)
{
    size_t count = 1;
    int timeout_ms = trial.act->wake ? AWAIT_MS : 0;
    int error = DETAILS->batch
                    ? poold_recv_many(channel, VICTIM.slots, DETAILS->batch, timeout_ms, &count)
                    : poold_recv(channel, VICTIM.slots, timeout_ms);
    if (error == POOLD_E_TIMEOUT && !timeout_ms)
        return;
    assert_ok(error);
    for (size_t i = 0; i < count; i++)
        if (victim_succeeds(poold_release(VICTIM.user.client, VICTIM.slots[i].handle)))
            tally->by_victim[VICTIM.slots[i].tag % NUMBERS]++;
}

static void practise(void)
{
    poold_channel *out = open_end(VICTIM.user, "practice", POOLD_SEND, POOLD_FULL_WAIT);
    poold_channel *in = open_end(VICTIM.user, "practice", POOLD_RECV, POOLD_FULL_WAIT);
    fill(1);
    channel = out;
    send_all();
    channel = in;
    receive();
    poold_channel_close(out);
    poold_channel_close(in);
    *tally = (struct tally){0};
}

static void rehearse(void)
{
    if (DETAILS->is_warm)
        practise();
    channel = open_end(VICTIM.user, "line", DETAILS->role, DETAILS->when_full);
    if (DETAILS->role == POOLD_SEND)
        fill(DETAILS->batch ? DETAILS->batch : 1);
}

static void set(void)
{
    struct user user = trial.rival.user;
    *tally = (struct tally){0};
    next_number = 0;
    sender = witnesses[0] = witnesses[1] = (struct end){.user = user};
    sender.channel = open_end(user, "line", POOLD_SEND, DETAILS->when_full);
    witnesses[0].channel = open_end(user, "line", POOLD_RECV, DETAILS->when_full);
    if (DETAILS->mode == POOLD_BROADCAST)
        witnesses[1].channel = open_end(user, "line", POOLD_RECV, POOLD_FULL_WAIT);
}

static void send_next(void)
{
    if (trial.rival.count)
        rival_release_down_to(trial.rival.count - 1);
    require(next_number < VICTIMS);
    assert_ok(end_send(&sender, next_number, AWAIT_MS));
    tally->was_sent[next_number++] = true;
}

static void cue(void)
{
    while (next_number < DETAILS->queued)
        send_next();
    if (DETAILS->is_polled) {
        require(poold_channel_fd(witnesses[0].channel) >= 0);
        assert_empty(&witnesses[0]);
    }
}

static void drain(void)
{
    poold_slot slot;
    for (size_t i = 0; i < COUNT_OF(witnesses); i++) {
        while (witnesses[i].channel && end_recv(&witnesses[i], &slot, 0) == 0) {
            uint64_t number = number_read(&slot);
            assert_in_range(number, 0, NUMBERS - 1);
            for (uint64_t later = number; later < (number < VICTIMS ? VICTIMS : NUMBERS); later++)
                assert_int_equal(tally->by_witness[i][later], 0);
            tally->by_witness[i][number]++;
            end_release(&witnesses[i], &slot);
        }
    }
}

static void overtake(void)
{
    if (DETAILS->is_left) {
        poold_channel_close(witnesses[0].channel);
        witnesses[0].channel = NULL;
    }
    if (DETAILS->when_full == POOLD_FULL_WAIT && DETAILS->depth)
        drain();
    send_next();
    if (DETAILS->is_polled)
        await_readable(poold_channel_fd(witnesses[0].channel));
    drain();
    assert_int_equal(tally->by_witness[!witnesses[0].channel][next_number - 1], 1);
}

static void judge_witness(size_t witness)
{
    bool competes = DETAILS->mode == POOLD_QUEUE && DETAILS->role == POOLD_RECV;
    size_t lost = 0, excused = 0;
    for (size_t number = 0; number < NUMBERS; number++) {
        int got = tally->by_witness[witness][number] + competes * tally->by_victim[number];
        assert_in_range(got, 0,
                        tally->was_sent[number] || (number >= VICTIMS && !victim_is_spared()));
        lost += tally->was_sent[number] && !got;
    }
    if (witness == 0 && DETAILS->when_full == POOLD_FULL_DROP_OLDEST)
        excused = poold_channel_dropped(witnesses[0].channel);
    /* A slot goes with a victim that has received it, or has dropped it and not yet counted that.
     * An eviction can also take a reference that is on its way to a subscriber. */
    if (!victim_is_spared() && (competes || trial.fate == EVICTED_AND_RESUMED ||
                                (witness == 0 && DETAILS->when_full == POOLD_FULL_DROP_OLDEST)))
        excused += DETAILS->batch ? DETAILS->batch : 1;
    assert_in_range(lost, 0, excused);
}

/* A client's or a channel's end would give up what is stuck in it, so this comes first. */
static void assert_none_stuck(void)
{
    drain();
    rival_take_up_to(trial.slots);
}

/* A subscriber has slots queued for as long as it stays. */
static void review(void)
{
    if (DETAILS->mode == POOLD_QUEUE || DETAILS->role == POOLD_SEND)
        assert_none_stuck();
}

static void judge(void)
{
    if (trial.fate == KILLED)
        overtake();
    assert_none_stuck();
    for (size_t i = 0; i < COUNT_OF(witnesses); i++) {
        if (witnesses[i].channel)
            judge_witness(i);
        poold_channel_close(witnesses[i].channel);
    }
    poold_channel_close(sender.channel);
}

#define ACT(its_name, function, ...)                                                          \
    .name = (its_name), .rehearse = rehearse, .perform = (function), .reach = STEP_BATCH + 1, \
    .set = set, .cue = cue, .overtake = overtake, .review = review, .judge = judge,           \
    .details = &(const struct details)                                                        \
    {                                                                                         \
        __VA_ARGS__                                                                           \
    }
#define SEND(name, ...) ACT(name, send_all, POOLD_SEND, __VA_ARGS__)
#define RECV(name, ...) ACT(name, receive, POOLD_RECV, __VA_ARGS__)
#define QUEUE POOLD_QUEUE, POOLD_FULL_WAIT
#define DROPPING(mode) mode, POOLD_FULL_DROP_OLDEST, .queued = 2, .depth = 2

static const struct act acts[] = {
    {SEND("queue send", QUEUE, .queued = 2)},
    {RECV("queue recv", QUEUE, .queued = 2)},
    {SEND("fast send", QUEUE, .queued = 2, .is_warm = true)},
    {RECV("fast recv", QUEUE, .queued = 2, .is_warm = true)},
    {SEND("batch send", QUEUE, .queued = 2, .batch = STEP_BATCH, .is_warm = true)},
    {RECV("batch recv", QUEUE, .queued = 4, .batch = STEP_BATCH, .is_warm = true)},
    {SEND("dropping send", DROPPING(POOLD_QUEUE))},
    {RECV("dropping recv", DROPPING(POOLD_QUEUE))},
    {SEND("broadcast send", DROPPING(POOLD_BROADCAST))},
    {RECV("broadcast recv", DROPPING(POOLD_BROADCAST))},
    {SEND("broadcast to a subscriber that leaves", POOLD_BROADCAST, POOLD_FULL_WAIT,
          .is_left = true)},
    {SEND("send that waits", QUEUE, .queued = 2, .depth = 2), .wake = drain},
    {RECV("recv that waits", QUEUE, .queued = 0), .wake = send_next},
    {SEND("send that wakes an event loop", QUEUE, .is_polled = true)},
    {SEND("brokered send", QUEUE, .queued = 2, .is_warm = true), .setting = "mode=brokered"},
    {RECV("brokered recv", QUEUE, .queued = 2, .is_warm = true), .setting = "mode=brokered"},
};

int main(int argc, char **argv)
{
    tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(tally != MAP_FAILED);
    return steps_main(acts, COUNT_OF(acts), argc, argv);
}
