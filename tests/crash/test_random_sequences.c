/* Random sequences of calls, right and wrong, by several clients. Every result must be one that the
 * reference model allows. POOLD_SEED and POOLD_CALLS choose the sequence and its length. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/crash/support/sequence_fixture.h"

#define DEFAULT_CALLS (TESTING_ASAN ? 2000 : 10000)
#define AUDIT_EVERY 100
#define MOST_AT_ONCE 3
#define MOST_REFERENCES 24 /* in a pool, beyond which nobody shares */

static unsigned short generator[3];
static char position[128];
static outcomes seen;

static size_t below(size_t limit)
{
    return (size_t)nrand48(generator) % limit;
}

/* Returns whether the call succeeded. */
static bool agrees(int error, outcomes allowed)
{
    if (error > 0 || !(allowed & ONLY(error)))
        FAIL("a call gave %d (%s), and the model allows %d (of the set %#x)", error,
             error ? poold_last_error() : "success", -__builtin_ctz(allowed), allowed);
    seen |= ONLY(error);
    return !error;
}

/* One right of a standing, and of a client unless that is NOBODY; or NULL. */
static struct right *pick(enum standing standing, int client)
{
    struct right *chosen = NULL;
    size_t count = 0;
    for (struct right *right = oracle.rights; right < oracle.rights + ORACLE_RIGHTS; right++)
        if (right->standing == standing && (client == NOBODY || right->client == client) &&
            !below(++count))
            chosen = right;
    return chosen;
}

/* Mostly the player's own, and sometimes a dead or foreign one. */
static struct right *pick_handle(const struct player *player)
{
    size_t choice = below(16);
    if (choice < 3)
        return pick(choice ? RIGHT_ENDED : RIGHT_HELD, NOBODY);
    struct right *revoked =
        choice < 8 ? pick(RIGHT_REVOKED, choice == 3 ? NOBODY : player->number) : NULL;
    return revoked ? revoked : pick(RIGHT_HELD, player->number);
}

static struct model_slot *issue(const struct player *player, const poold_slot *slot, size_t pool)
{
    struct model_slot *model = sequence_locate(player, slot);
    assert_int_equal(oracle_pool_of(model), pool);
    assert_true(oracle_is_free(model));
    assert_true(slot->size == FRAME_SIZE && slot->tag == 0);
    model->issues++;
    model->fill = (int)below(256);
    memset(slot->data, model->fill, slot->size);
    return model;
}

static void hold(const struct player *player, struct model_slot *slot, poold_handle handle)
{
    oracle_add((struct right){.slot = slot, .length = FRAME_SIZE}, RIGHT_HELD, player->number,
               handle);
}

static int shortage(const struct player *player, size_t pool, size_t count)
{
    if (pool == 1 && oracle_count_held(player->number, pool) + count > SEQUENCE_QUOTA)
        return POOLD_E_QUOTA;
    return oracle_count_free(pool) < count ? POOLD_E_EXHAUSTED : 0;
}

static void acquire(struct player *player)
{
    poold_slot slots[MOST_AT_ONCE];
    size_t pool = below(ORACLE_POOLS), count = below(4) ? 1 : 1 + below(MOST_AT_ONCE);
    int error = count > 1  ? poold_acquire_many(player->pools[pool], slots, count, 0)
                : below(2) ? poold_acquire(player->pools[pool], slots, 0)
                           : poold_try_acquire(player->pools[pool], slots);
    if (agrees(error, ONLY(shortage(player, pool, count))))
        for (size_t i = 0; i < count; i++)
            hold(player, issue(player, &slots[i], pool), slots[i].handle);
}

static void assemble(struct player *player)
{
    poold_slot slots[2];
    size_t pool = below(ORACLE_POOLS);
    poold_source sources[] = {{.pool = player->pools[pool]}, {.pool = player->pools[!pool]}};
    int expected = shortage(player, 1, 1) ? shortage(player, 1, 1) : shortage(player, 0, 1);
    if (!agrees(poold_acquire_assembly(player->client, sources, 2, slots, NULL), ONLY(expected)))
        return;
    struct model_slot *parent = issue(player, &slots[0], pool);
    hold(player, parent, slots[0].handle);
    issue(player, &slots[1], !pool)->parent = parent;
    if (!below(4)) {
        agrees(poold_release(player->client, slots[1].handle), ONLY(POOLD_E_INVALID));
        sequence_count_refusal(POOLD_E_INVALID);
    }
}

static void release(struct player *player)
{
    struct right *right = pick_handle(player);
    if (!right)
        return;
    int error = poold_release(player->client, right->handle);
    sequence_count_refusal(error);
    if (agrees(error, oracle_present(right, player->number)))
        oracle_end(right);
}

static void release_batch(struct player *player)
{
    poold_slot slots[MOST_AT_ONCE] = {0};
    size_t count = 0;
    for (struct right *right; count < MOST_AT_ONCE && (right = pick(RIGHT_HELD, player->number));) {
        slots[count++].handle = right->handle;
        oracle_end(right);
    }
    agrees(poold_release_many(player->client, slots, count), ONLY(0));
}

static void resolve(struct player *player)
{
    poold_slot slot;
    struct right *right = pick_handle(player);
    if (!right)
        return;
    int error = poold_resolve(player->client, right->handle, &slot);
    if (agrees(error, oracle_present(right, player->number)))
        sequence_verify(player, right, &slot);
}

/* A hand-off of some handle, with a new length and tag. */
struct giving {
    struct right *right;
    struct right parcel; /* what the receiver is to get */
    poold_slot slot;
};

static bool giving_begin(const struct player *player, struct giving *giving)
{
    giving->right = pick_handle(player);
    if (!giving->right)
        return false;
    giving->parcel = *giving->right;
    giving->parcel.length = below(20) ? below(FRAME_SIZE + 1) : FRAME_SIZE + 1;
    giving->parcel.tag = below(2) ? giving->right->tag : (uint64_t)jrand48(generator);
    giving->slot =
        (poold_slot){giving->right->handle, NULL, giving->parcel.length, giving->parcel.tag};
    return true;
}

static bool giving_agrees(const struct player *player, const struct giving *giving, int error,
                          bool shares, int refusal)
{
    outcomes allowed = oracle_present(giving->right, player->number);
    if (allowed != ONLY(0))
        sequence_count_refusal(error);
    else if (giving->slot.size > FRAME_SIZE || (shares && oracle_count_parts(giving->parcel.slot)))
        allowed = ONLY(POOLD_E_INVALID);
    else
        allowed = ONLY(refusal);
    return agrees(error, allowed);
}

static void offer(struct player *player)
{
    struct giving giving;
    poold_handle ticket = 0;
    if (!giving_begin(player, &giving))
        return;
    int error = giving.slot.tag == giving.right->tag
                    ? poold_offer(player->client, giving.slot.handle, giving.slot.size, &ticket)
                    : poold_offer_slot(player->client, &giving.slot, &ticket);
    if (!giving_agrees(player, &giving, error, false, 0))
        return;
    oracle_add(giving.parcel, RIGHT_OFFERED, player->number, ticket);
    oracle_end(giving.right);
}

static void share(struct player *player)
{
    struct giving giving;
    poold_handle tickets[MOST_AT_ONCE];
    size_t count = below(MOST_AT_ONCE + 1);
    if (!giving_begin(player, &giving) ||
        oracle_count_references(oracle_pool_of(giving.parcel.slot)) > MOST_REFERENCES)
        return;
    int error = poold_share(player->client, &giving.slot, tickets, count);
    if (!giving_agrees(player, &giving, error, true, 0))
        return;
    giving.parcel.is_reference = true;
    for (size_t i = 0; i < count; i++)
        oracle_add(giving.parcel, RIGHT_OFFERED, player->number, tickets[i]);
    if (giving.right->is_reference) {
        assert_int_equal(giving.slot.handle, giving.right->handle);
    } else {
        oracle_add(giving.parcel, RIGHT_HELD, player->number, giving.slot.handle);
        oracle_end(giving.right);
    }
}

static void claim(struct player *player)
{
    poold_slot slot;
    struct right *ticket = pick(below(8) ? RIGHT_OFFERED : RIGHT_SPENT, NOBODY);
    bool withdraws = !below(4);
    if (!ticket)
        return;
    int error = withdraws ? poold_withdraw(player->client, ticket->handle, &slot)
                          : poold_claim(player->client, ticket->handle, &slot);
    int expected = ticket->standing == RIGHT_SPENT                 ? POOLD_E_STALE
                   : withdraws && ticket->client != player->number ? POOLD_E_NOT_OWNER
                                                                   : 0;
    if (agrees(error, ONLY(expected)))
        sequence_verify(player, oracle_arrive(ticket, player->number, slot.handle), &slot);
}

static void confuse_ticket_and_handle(struct player *player)
{
    poold_slot slot;
    const struct right *ticket = pick(RIGHT_OFFERED, NOBODY), *held = pick(RIGHT_HELD, NOBODY);
    if (held)
        agrees(poold_claim(player->client, held->handle, &slot), ONLY(POOLD_E_INVALID));
    agrees(poold_release(player->client, ticket ? ticket->handle : 0), ONLY(POOLD_E_INVALID));
    sequence_count_refusal(POOLD_E_INVALID);
}

static void send_one(struct player *player)
{
    struct giving giving;
    int channel = (int)below(CHANNELS), refusal = 0;
    int end = channel == BROADCAST ? BROADCAST + ORACLE_CLIENTS : channel + 1;
    if (!giving_begin(player, &giving))
        return;
    for (int i = channel; i < end && !refusal; i++)
        refusal = oracle_refusal(&sequence.queues[i]);
    poold_channel *sender = player->senders[channel];
    int error = giving.slot.tag == giving.right->tag
                    ? poold_send(sender, giving.slot.handle, giving.slot.size, 0)
                : below(2) ? poold_send_slot(sender, &giving.slot, 0)
                           : poold_send_many(sender, &giving.slot, 1, 0, NULL);
    if (!giving_agrees(player, &giving, error, channel == BROADCAST, refusal))
        return;
    giving.parcel.is_reference |= channel == BROADCAST;
    for (int i = channel; i < end; i++)
        oracle_push(&sequence.queues[i], giving.parcel);
    oracle_end(giving.right);
}

static void receive(struct player *player)
{
    poold_slot slots[MOST_AT_ONCE];
    int channel = (int)below(CHANNELS);
    struct model_queue *queue = sequence_queue(player, channel);
    poold_channel *receiver = player->receivers[channel];
    size_t capacity = 1 + below(MOST_AT_ONCE), count = 1;
    int error = capacity > 1 ? poold_recv_many(receiver, slots, capacity, 0, &count)
                             : poold_recv(receiver, slots, 0);
    assert_int_equal(poold_channel_dropped(receiver),
                     queue->dropped - player->dropped_before[channel]);
    if (!agrees(error, ONLY(queue->length ? 0 : POOLD_E_TIMEOUT)))
        return;
    assert_int_equal(count, capacity < queue->length ? capacity : queue->length);
    for (size_t i = 0; i < count; i++)
        sequence_verify(player, oracle_arrive(oracle_pop(queue), player->number, slots[i].handle),
                        &slots[i]);
}

static void be_reclaimed(struct player *player)
{
    bool by_force = below(2);
    report(sequence.daemon, "reclaim",
           value_of("{s:s,s:b}", "client", text_of("player%d", player->number), "force", by_force));
    oracle_revoke(player->number, by_force);
}

static void make_one_call(uint64_t seed, uint64_t number)
{
    /* clang-format off */
#define CALL(function, weight) {#function, function, weight}
    /* clang-format on */
    static const struct {
        const char *name;
        void (*make)(struct player *player);
        size_t weight; /* in 200 */
    } calls[] = {CALL(acquire, 40),
                 CALL(assemble, 5),
                 CALL(release, 36),
                 CALL(release_batch, 10),
                 CALL(resolve, 14),
                 CALL(offer, 10),
                 CALL(share, 6),
                 CALL(claim, 26),
                 CALL(confuse_ticket_and_handle, 2),
                 CALL(send_one, 26),
                 CALL(receive, 22),
                 CALL(be_reclaimed, 2),
                 CALL(sequence_reconnect, 1)};
    size_t i = 0;
    for (size_t choice = below(200); choice >= calls[i].weight; i++)
        choice -= calls[i].weight;
    struct player *player = &sequence.players[below(ORACLE_CLIENTS)];
    snprintf(position, sizeof position,
             "POOLD_SEED=%" PRIu64 ", call %" PRIu64 ": %s by player%d\n", seed, number,
             calls[i].name, player->number);
    calls[i].make(player);
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    char *end = NULL;
    uint64_t value = text ? strtoull(text, &end, 10) : otherwise;
    if (text && (end == text || *end || *text == '-'))
        FAIL("%s is \"%s\", which is no whole number", name, text);
    return value;
}

static void show_position(void *object)
{
    fputs(object, stderr);
}

static void calls_agree_with_the_model(void **state)
{
    uint64_t seed = setting("POOLD_SEED", 1), calls = setting("POOLD_CALLS", DEFAULT_CALLS);
    const char *audit = strstr(*state, "strict") ? "strict" : "basic";
    sequence_start(
        text_of("offer_ttl = 0\naudit = %s\nmode = %s", audit, route_mode(*state)),
        text_of("offer_ttl = 0\nmode = %s", strstr(*state, "brokered") ? "brokered" : "direct"));
    testing_defer(show_position, position);
    memcpy(generator, &seed, sizeof generator);
    seen = 0;
    void *mark = testing_mark();
    for (uint64_t number = 1; number <= calls; number++) {
        make_one_call(seed, number);
        if (number % AUDIT_EVERY == 0 || number == calls)
            sequence_audit();
        testing_rewind(mark);
    }
    *position = '\0';
    if (seed == 1 && calls >= DEFAULT_CALLS) /* success, and nine kinds of error */
        assert_int_equal(__builtin_popcount(seen), 10);
    sequence_finish();
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST_BOTH_MODES(calls_agree_with_the_model),
        TEST_WITH(calls_agree_with_the_model, "direct and strict, beside brokered"),
    };
    return RUN_TESTS(tests, argc, argv);
}
