/* A client is halted at each point of an offer, a claim, a share or a join. Beyond what
 * client_harness.h requires, a ticket is claimed at most once, and the bytes that a reader sees do
 * not change. */
#include <sys/mman.h>

#include "tests/crash/support/client_harness.h"
#include "tests/support/ticket_helpers.h"

#define CLIENT (trial.subject.user.client)
#define HELD (trial.subject.slots)
#define RIVAL (trial.rival.user.client)
#define TICKETS 2
#define NUMBER 7

/* This is shared with the subject's process. */
static struct results {
    poold_handle tickets[TICKETS];
    bool is_published[TICKETS]; /* the call that made the ticket has returned */
    int claims[TICKETS];
} * results;

static poold_handle shared;      /* the handle under which the rival shared its slot */
static unsigned char first_byte; /* of that slot */
static poold_keeper keeper;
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
    poold_source sources[SCENARIO_BATCH] = {
        {.pool = user.pool}, {.pool = user.pool}, {.pool = user.pool}};
    poold_slot slots[SCENARIO_BATCH];
    assert_ok(poold_acquire_assembly(user.client, sources, SCENARIO_BATCH, slots, NULL));
    number_write(slots, NUMBER);
    return *slots;
}

static void hold(void)
{
    HELD[trial.subject.count++] = take_numbered(trial.subject.user);
}

static void hold_assembly(void)
{
    HELD[trial.subject.count++] = take_assembly(trial.subject.user);
}

static void offer(void)
{
    if (subject_succeeds(poold_offer_slot(CLIENT, HELD, results->tickets))) {
        trial.subject.count = 0;
        results->is_published[0] = true;
    }
}

static void hold_as_keeper(void)
{
    hold();
    assert_ok(poold_get_keeper(CLIENT, POOLD_THIS_CLIENT, &keeper));
}

/* The ticket ends with the subject, so it is not published as one that must be claimable. */
static void offer_tied(void)
{
    if (subject_succeeds(poold_offer_tied(CLIENT, HELD, keeper, results->tickets)))
        trial.subject.count = 0;
}

static void join(void)
{
    int error = poold_join(CLIENT, shared, HELD);
    if (error == POOLD_E_STALE || !subject_succeeds(error))
        return;
    trial.subject.count = 1;
    if (subject_is_unharmed()) /* one byte only, since a run that is too late skips this */
        assert_true(HELD->tag == NUMBER && *(const unsigned char *)HELD->data == first_byte);
}

static void claim(void)
{
    int error = poold_claim(CLIENT, results->tickets[0], HELD);
    if (error != POOLD_E_STALE && subject_succeeds(error)) {
        trial.subject.count = 1;
        results->claims[0]++;
    }
}

static void share(void)
{
    if (subject_succeeds(poold_share(CLIENT, HELD, results->tickets, TICKETS)))
        results->is_published[0] = results->is_published[1] = true;
}

static void release(void)
{
    subject_succeeds(poold_release(CLIENT, HELD[--trial.subject.count].handle));
}

static void become_reader(void)
{
    claim();
    *results = (struct results){0};
}

static void become_only_reader(void)
{
    hold();
    assert_ok(poold_share(CLIENT, HELD, NULL, 0));
}

static void set_up(void)
{
    *results = (struct results){0};
}

static void publish(poold_slot slot)
{
    set_up();
    assert_ok(poold_offer_slot(RIVAL, &slot, results->tickets));
    results->is_published[0] = true;
}

static void set_up_offer(void)
{
    publish(take_numbered(trial.rival.user));
}

static void set_up_offered_assembly(void)
{
    publish(take_assembly(trial.rival.user));
}

/* The subject is to claim this ticket, so it is made with a long lifetime. */
static void set_up_share(void)
{
    char ttl[32];
    set_up();
    reading = take_numbered(trial.rival.user);
    assert_ok(poold_get(RIVAL, "frames", "offer_ttl", ttl, sizeof ttl));
    assert_ok(poold_set(RIVAL, "frames", "offer_ttl", "1h"));
    assert_ok(poold_share(RIVAL, &reading, results->tickets, 1));
    assert_ok(poold_set(RIVAL, "frames", "offer_ttl", ttl));
    results->is_published[0] = true;
}

static void set_up_join(void)
{
    set_up();
    reading = take_numbered(trial.rival.user);
    shared = reading.handle;
    first_byte = *(const unsigned char *)reading.data;
    assert_ok(poold_share(RIVAL, &reading, NULL, 0));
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
        if (results->tickets[i] && poold_claim(RIVAL, results->tickets[i], &slot) == 0) {
            assert_int_equal(number_read(&slot), NUMBER);
            assert_ok(poold_release(RIVAL, slot.handle));
            results->claims[i]++;
        }
    }
}

static void claim_and_stop_reading(void)
{
    claim_tickets();
    stop_reading();
}

/* After an eviction, this also reuses any reference record that was taken from the subject. */
static void race(void)
{
    claim_and_stop_reading();
    if (trial.disruption != EVICTED_AND_RESUMED)
        return;
    poold_slot slot = frames_take(trial.rival.user, 0);
    number_write(&slot, NUMBER + 1);
    assert_ok(poold_share(RIVAL, &slot, others, COUNT_OF(others)));
    assert_ok(poold_release(RIVAL, slot.handle));
}

static void verify_others(void)
{
    for (size_t i = 0; i < COUNT_OF(others) && others[i]; i++) {
        poold_slot slot = ticket_claim(RIVAL, others[i]);
        assert_int_equal(number_read(&slot), NUMBER + 1);
        assert_ok(poold_release(RIVAL, slot.handle));
        others[i] = 0;
    }
}

static void verify(void)
{
    verify_others();
    claim_and_stop_reading();
    for (size_t i = 0; i < TICKETS; i++)
        assert_in_range(results->claims[i], results->is_published[i] && subject_is_unharmed(), 1);
}

#define SCENARIO(its_name, its_set_up, its_prepare, function)                                \
    .name = (its_name), .set_up = (its_set_up), .prepare = (its_prepare), .run = (function), \
    .verify = verify
#define RACED(slots) .most_in_use = (slots) + 1, .while_halted = race

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO("offer", set_up, hold, offer), RACED(1), .makes_tickets = true},
        {SCENARIO("claim", set_up_offer, NULL, claim), RACED(1)},
        {SCENARIO("claim with a lifetime in a strict pool", set_up_offer, NULL, claim), RACED(1),
         .setting = "audit=strict", .other_setting = "ttl=1h"},
        {SCENARIO("share", set_up, hold, share), RACED(1), .makes_tickets = true},
        {SCENARIO("claim of a reference", set_up_share, NULL, claim), RACED(1)},
        {SCENARIO("further share", set_up_share, become_reader, share), RACED(1),
         .makes_tickets = true},
        {SCENARIO("release by the only reader", set_up, become_only_reader, release), RACED(1)},
        {SCENARIO("release by a reader, racing the other's", set_up_share, become_reader, release),
         RACED(1)},
        {SCENARIO("release by a reader, while the other reads", set_up_share, become_reader,
                  release),
         .most_in_use = 1},
        {SCENARIO("offer of an assembly", set_up, hold_assembly, offer), RACED(SCENARIO_BATCH),
         .makes_tickets = true},
        {SCENARIO("claim of an assembly", set_up_offered_assembly, NULL, claim),
         RACED(SCENARIO_BATCH)},
        {SCENARIO("tied offer", set_up, hold_as_keeper, offer_tied), RACED(1)},
        {SCENARIO("join", set_up_join, NULL, join), RACED(1)},
        {SCENARIO("brokered share", set_up, hold, share), RACED(1), .makes_tickets = true,
         .setting = "mode=brokered"},
    };
    results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(results != MAP_FAILED);
    return client_harness_main(scenarios, COUNT_OF(scenarios), argc, argv);
}
