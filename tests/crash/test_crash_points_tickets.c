/* A client is halted anywhere in an offer, a claim or a share: see step_scene.h. Besides, a ticket
 * is claimed once at most, and a reader's bytes stay as they were. */
#include <sys/mman.h>

#include "tests/crash/support/client_harness.h"
#include "tests/support/ticket_helpers.h"

#define CLIENT (trial.victim.user.client)
#define HELD (trial.victim.slots)
#define RIVAL (trial.rival.user.client)
#define TICKETS 2
#define NUMBER 7

/* Shared with the victim. */
static struct tally {
    poold_handle tickets[TICKETS];
    bool is_published[TICKETS]; /* the call that made the ticket has returned */
    int claims[TICKETS];
} * tally;

static poold_slot reading;               /* the rival's own reference, if it has one */
static poold_handle others[TICKETS + 1]; /* the rival's tickets for another slot */

static poold_slot take_numbered(struct user user)
{
    poold_slot slot = frames_take(user, 0);
    number_write(&slot, NUMBER);
    return slot;
}

static poold_slot take_assembly(struct user user)
{
    poold_source sources[STEP_BATCH] = {
        {.pool = user.pool}, {.pool = user.pool}, {.pool = user.pool}};
    poold_slot slots[STEP_BATCH];
    assert_ok(poold_acquire_assembly(user.client, sources, STEP_BATCH, slots, NULL));
    number_write(slots, NUMBER);
    return *slots;
}

static void hold(void)
{
    HELD[trial.victim.count++] = take_numbered(trial.victim.user);
}

static void hold_assembly(void)
{
    HELD[trial.victim.count++] = take_assembly(trial.victim.user);
}

static void offer(void)
{
    if (victim_succeeds(poold_offer_slot(CLIENT, HELD, tally->tickets))) {
        trial.victim.count = 0;
        tally->is_published[0] = true;
    }
}

static void claim(void)
{
    int error = poold_claim(CLIENT, tally->tickets[0], HELD);
    if (error != POOLD_E_STALE && victim_succeeds(error)) {
        trial.victim.count = 1;
        tally->claims[0]++;
    }
}

static void share(void)
{
    if (victim_succeeds(poold_share(CLIENT, HELD, tally->tickets, TICKETS)))
        tally->is_published[0] = tally->is_published[1] = true;
}

static void release(void)
{
    victim_succeeds(poold_release(CLIENT, HELD[--trial.victim.count].handle));
}

static void become_reader(void)
{
    claim();
    *tally = (struct tally){0};
}

static void become_only_reader(void)
{
    hold();
    assert_ok(poold_share(CLIENT, HELD, NULL, 0));
}

static void set(void)
{
    *tally = (struct tally){0};
}

static void publish(poold_slot slot)
{
    set();
    assert_ok(poold_offer_slot(RIVAL, &slot, tally->tickets));
    tally->is_published[0] = true;
}

static void set_offer(void)
{
    publish(take_numbered(trial.rival.user));
}

static void set_offered_assembly(void)
{
    publish(take_assembly(trial.rival.user));
}

/* The ticket is for the victim, so it must not be one that soon expires. */
static void set_share(void)
{
    char ttl[32];
    set();
    reading = take_numbered(trial.rival.user);
    assert_ok(poold_get(RIVAL, "frames", "offer_ttl", ttl, sizeof ttl));
    assert_ok(poold_set(RIVAL, "frames", "offer_ttl", "1h"));
    assert_ok(poold_share(RIVAL, &reading, tally->tickets, 1));
    assert_ok(poold_set(RIVAL, "frames", "offer_ttl", ttl));
    tally->is_published[0] = true;
}

static void stop_reading(void)
{
    if (reading.handle) {
        assert_int_equal(number_read(&reading), NUMBER);
        assert_ok(poold_release(RIVAL, reading.handle));
    }
    reading.handle = 0;
}

static void claim_tickets(void)
{
    poold_slot slot;
    for (size_t i = 0; i < TICKETS; i++) {
        if (tally->tickets[i] && poold_claim(RIVAL, tally->tickets[i], &slot) == 0) {
            assert_int_equal(number_read(&slot), NUMBER);
            assert_ok(poold_release(RIVAL, slot.handle));
            tally->claims[i]++;
        }
    }
}

static void claim_and_stop_reading(void)
{
    claim_tickets();
    stop_reading();
}

/* This reuses any reference that an eviction has freed from under the victim. */
static void race(void)
{
    claim_and_stop_reading();
    if (trial.fate != EVICTED_AND_RESUMED)
        return;
    poold_slot slot = frames_take(trial.rival.user, 0);
    number_write(&slot, NUMBER + 1);
    assert_ok(poold_share(RIVAL, &slot, others, COUNT_OF(others)));
    assert_ok(poold_release(RIVAL, slot.handle));
}

static void judge_others(void)
{
    for (size_t i = 0; i < COUNT_OF(others) && others[i]; i++) {
        poold_slot slot = ticket_claim(RIVAL, others[i]);
        assert_int_equal(number_read(&slot), NUMBER + 1);
        assert_ok(poold_release(RIVAL, slot.handle));
        others[i] = 0;
    }
}

static void judge(void)
{
    judge_others();
    claim_and_stop_reading();
    for (size_t i = 0; i < TICKETS; i++)
        assert_in_range(tally->claims[i], tally->is_published[i] && victim_is_spared(), 1);
}

#define ACT(its_name, its_set, its_rehearsal, function)                                       \
    .name = (its_name), .set = (its_set), .rehearse = (its_rehearsal), .perform = (function), \
    .judge = judge
#define RACED(slots) .reach = (slots) + 1, .overtake = race

int main(int argc, char **argv)
{
    static const struct act acts[] = {
        {ACT("offer", set, hold, offer), RACED(1), .makes_tickets = true},
        {ACT("claim", set_offer, NULL, claim), RACED(1)},
        {ACT("claim with a lifetime in a strict pool", set_offer, NULL, claim), RACED(1),
         .setting = "audit=strict", .other_setting = "ttl=1h"},
        {ACT("share", set, hold, share), RACED(1), .makes_tickets = true},
        {ACT("claim of a reference", set_share, NULL, claim), RACED(1)},
        {ACT("further share", set_share, become_reader, share), RACED(1), .makes_tickets = true},
        {ACT("release by the only reader", set, become_only_reader, release), RACED(1)},
        {ACT("release by a reader, racing the other's", set_share, become_reader, release),
         RACED(1)},
        {ACT("release by a reader, while the other reads", set_share, become_reader, release),
         .reach = 1},
        {ACT("offer of an assembly", set, hold_assembly, offer), RACED(STEP_BATCH),
         .makes_tickets = true},
        {ACT("claim of an assembly", set_offered_assembly, NULL, claim), RACED(STEP_BATCH)},
        {ACT("brokered share", set, hold, share), RACED(1), .makes_tickets = true,
         .setting = "mode=brokered"},
    };
    tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(tally != MAP_FAILED);
    return steps_main(acts, COUNT_OF(acts), argc, argv);
}
