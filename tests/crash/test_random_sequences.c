/* Several clients make random calls, both valid and invalid. Every result must be one that the
 * reference model allows. POOLD_SEED and POOLD_CALLS choose the sequence and its length. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/crash/support/sequence_fixture.h"

#define DEFAULT_CALLS (TESTING_ASAN ? 4000 : 10000)
#define AUDIT_EVERY 100
#define MOST_AT_ONCE 3
#define MOST_REFERENCES 24 /* in a pool; above this, nobody shares */

static unsigned short generator[3];
static char position[128];
static outcomes seen;

static size_t below(size_t limit)
{
    return (size_t)nrand48(generator) % limit;
}

/* Requires that the result is an allowed one, and returns whether the call succeeded. */
static bool agrees(int error, outcomes allowed)
{
    if (error > 0 || !(allowed & ONLY(error)))
        FAIL("a call gave %d (%s), and the model allows %d (of the set %#x)", error,
             error ? poold_last_error() : "success", -__builtin_ctz(allowed), allowed);
    seen |= ONLY(error);
    return !error;
}

/* Returns a random capability in this state, or NULL. It is the client's unless that is NOBODY. */
static struct capability *pick(enum capability_state state, int client)
{
    struct capability *chosen = NULL;
    size_t count = 0;
    for (struct capability *capability = model.capabilities;
         capability < model.capabilities + MODEL_CAPABILITIES; capability++)
        if (capability->state == state && (client == NOBODY || capability->client == client) &&
            !below(++count))
            chosen = capability;
    return chosen;
}

/* Usually returns one of the caller's own handles, and sometimes a dead or a foreign one. */
static struct capability *pick_handle(const struct caller *caller)
{
    size_t choice = below(16);
    if (choice < 3)
        return pick(choice ? CAPABILITY_DEAD_HANDLE : CAPABILITY_HELD, NOBODY);
    struct capability *revoked = NULL;
    if (choice < 8)
        revoked = pick(CAPABILITY_REVOKED, choice == 3 ? NOBODY : caller->number);
    return revoked ? revoked : pick(CAPABILITY_HELD, caller->number);
}

static struct model_slot *issue(const struct caller *caller, const poold_slot *slot, size_t pool)
{
    struct model_slot *issued = sequence_locate(caller, slot);
    assert_int_equal(model_pool_of(issued), pool);
    assert_true(model_is_free(issued));
    assert_true(slot->size == FRAME_SIZE && slot->tag == 0);
    issued->issues++;
    issued->fill = (int)below(256);
    memset(slot->data, issued->fill, slot->size);
    return issued;
}

static void hold(const struct caller *caller, struct model_slot *slot, poold_handle handle)
{
    model_add((struct capability){.slot = slot, .length = FRAME_SIZE}, CAPABILITY_HELD,
              caller->number, handle);
}

static int shortage(const struct caller *caller, size_t pool, size_t count)
{
    if (pool == 1 && model_count_held(caller->number, pool) + count > SEQUENCE_QUOTA)
        return POOLD_E_QUOTA;
    return model_count_free(pool) < count ? POOLD_E_EXHAUSTED : 0;
}

static void acquire(struct caller *caller)
{
    poold_slot slots[MOST_AT_ONCE];
    size_t pool = below(MODEL_POOLS), count = below(4) ? 1 : 1 + below(MOST_AT_ONCE);
    bool is_short = shortage(caller, pool, count) == POOLD_E_EXHAUSTED, only_tries = false;
    int error;
    if (count > 1)
        error = poold_acquire_many(caller->pools[pool], slots, count, 0);
    else if ((only_tries = below(2)))
        error = poold_try_acquire(caller->pools[pool], slots);
    else
        error = poold_acquire(caller->pools[pool], slots, 0);
    /* After a try, the daemon drops what the library could not. That is over by the second reply.
     */
    for (int i = 0; only_tries && error && i < 2; i++)
        assert_ok(report_try(caller->client, "ping", NULL, NULL));
    assert_true(!sequence_follow_drops() || is_short);
    assert_false(error == POOLD_E_EXHAUSTED && model_count_free(pool) < count &&
                 sequence_could_drop(pool));
    outcomes too_late = only_tries && is_short ? ONLY(POOLD_E_EXHAUSTED) : 0;
    if (agrees(error, ONLY(shortage(caller, pool, count)) | too_late))
        for (size_t i = 0; i < count; i++)
            hold(caller, issue(caller, &slots[i], pool), slots[i].handle);
}

static void assemble(struct caller *caller)
{
    poold_slot slots[2];
    size_t pool = below(MODEL_POOLS);
    poold_source sources[] = {{.pool = caller->pools[pool]}, {.pool = caller->pools[!pool]}};
    int error = poold_acquire_assembly(caller->client, sources, 2, slots, NULL);
    sequence_follow_drops();
    int expected = shortage(caller, 1, 1) ? shortage(caller, 1, 1) : shortage(caller, 0, 1);
    if (!agrees(error, ONLY(expected)))
        return;
    struct model_slot *parent = issue(caller, &slots[0], pool);
    hold(caller, parent, slots[0].handle);
    issue(caller, &slots[1], !pool)->parent = parent;
    if (!below(4)) {
        agrees(poold_release(caller->client, slots[1].handle), ONLY(POOLD_E_INVALID));
        sequence_count_refusal(POOLD_E_INVALID);
    }
}

static void release(struct caller *caller)
{
    struct capability *capability = pick_handle(caller);
    if (!capability)
        return;
    int error = poold_release(caller->client, capability->handle);
    sequence_count_refusal(error);
    if (agrees(error, model_use_handle(capability, caller->number)))
        model_end(capability);
}

static void release_batch(struct caller *caller)
{
    poold_slot slots[MOST_AT_ONCE] = {0};
    size_t count = 0;
    for (struct capability *capability;
         count < MOST_AT_ONCE && (capability = pick(CAPABILITY_HELD, caller->number));) {
        slots[count++].handle = capability->handle;
        model_end(capability);
    }
    agrees(poold_release_many(caller->client, slots, count), ONLY(0));
}

static void resolve(struct caller *caller)
{
    poold_slot slot;
    struct capability *capability = pick_handle(caller);
    if (!capability)
        return;
    int error = poold_resolve(caller->client, capability->handle, &slot);
    if (agrees(error, model_use_handle(capability, caller->number)))
        sequence_verify(caller, capability, &slot);
}

/* Describes the hand-off of a random handle, with a new length and tag. */
struct handoff {
    struct capability *capability;
    struct capability message; /* what the receiver is to get */
    poold_slot slot;
};

static bool handoff_begin(const struct caller *caller, struct handoff *handoff)
{
    handoff->capability = pick_handle(caller);
    if (!handoff->capability)
        return false;
    handoff->message = *handoff->capability;
    handoff->message.length = below(20) ? below(FRAME_SIZE + 1) : FRAME_SIZE + 1;
    handoff->message.tag = below(2) ? handoff->capability->tag : (uint64_t)jrand48(generator);
    handoff->slot = (poold_slot){handoff->capability->handle, NULL, handoff->message.length,
                                 handoff->message.tag};
    return true;
}

static bool handoff_agrees(const struct caller *caller, const struct handoff *handoff, int error,
                           bool shares, int refusal)
{
    outcomes allowed = model_use_handle(handoff->capability, caller->number);
    if (allowed != ONLY(0))
        sequence_count_refusal(error);
    else if (handoff->slot.size > FRAME_SIZE ||
             (shares && model_count_parts(handoff->message.slot)))
        allowed = ONLY(POOLD_E_INVALID);
    else
        allowed = ONLY(refusal);
    return agrees(error, allowed);
}

static void offer(struct caller *caller)
{
    struct handoff handoff;
    poold_handle ticket = 0;
    if (!handoff_begin(caller, &handoff))
        return;
    int error = handoff.slot.tag == handoff.capability->tag
                    ? poold_offer(caller->client, handoff.slot.handle, handoff.slot.size, &ticket)
                    : poold_offer_slot(caller->client, &handoff.slot, &ticket);
    if (!handoff_agrees(caller, &handoff, error, false, 0))
        return;
    model_add(handoff.message, CAPABILITY_OFFERED, caller->number, ticket);
    model_end(handoff.capability);
}

static void share(struct caller *caller)
{
    struct handoff handoff;
    poold_handle tickets[MOST_AT_ONCE];
    size_t count = below(MOST_AT_ONCE + 1);
    if (!handoff_begin(caller, &handoff) ||
        model_count_references(model_pool_of(handoff.message.slot)) > MOST_REFERENCES)
        return;
    int error = poold_share(caller->client, &handoff.slot, tickets, count);
    if (!handoff_agrees(caller, &handoff, error, true, 0))
        return;
    handoff.message.is_reference = true;
    for (size_t i = 0; i < count; i++)
        model_add(handoff.message, CAPABILITY_OFFERED, caller->number, tickets[i]);
    if (handoff.capability->is_reference) {
        assert_int_equal(handoff.slot.handle, handoff.capability->handle);
    } else {
        model_add(handoff.message, CAPABILITY_HELD, caller->number, handoff.slot.handle);
        model_end(handoff.capability);
    }
}

static void claim(struct caller *caller)
{
    poold_slot slot;
    struct capability *ticket =
        pick(below(8) ? CAPABILITY_OFFERED : CAPABILITY_DEAD_TICKET, NOBODY);
    bool withdraws = !below(4);
    if (!ticket)
        return;
    int error = withdraws ? poold_withdraw(caller->client, ticket->handle, &slot)
                          : poold_claim(caller->client, ticket->handle, &slot);
    int expected = 0;
    if (ticket->state == CAPABILITY_DEAD_TICKET)
        expected = POOLD_E_STALE;
    else if (withdraws && ticket->client != caller->number)
        expected = POOLD_E_NOT_OWNER;
    if (agrees(error, ONLY(expected)))
        sequence_verify(caller, model_receive(ticket, caller->number, slot.handle), &slot);
}

static void confuse_ticket_and_handle(struct caller *caller)
{
    poold_slot slot;
    const struct capability *ticket = pick(CAPABILITY_OFFERED, NOBODY),
                            *held = pick(CAPABILITY_HELD, NOBODY);
    if (held)
        agrees(poold_claim(caller->client, held->handle, &slot), ONLY(POOLD_E_INVALID));
    agrees(poold_release(caller->client, ticket ? ticket->handle : 0), ONLY(POOLD_E_INVALID));
    sequence_count_refusal(POOLD_E_INVALID);
}

static void send_one(struct caller *caller)
{
    struct handoff handoff;
    int channel = (int)below(CHANNELS), refusal = 0;
    int end = channel == BROADCAST ? BROADCAST + MODEL_CLIENTS : channel + 1;
    if (!handoff_begin(caller, &handoff))
        return;
    for (int i = channel; i < end && !refusal; i++)
        refusal = model_send_error(&sequence.queues[i]);
    poold_channel *sender = caller->senders[channel];
    int error;
    if (handoff.slot.tag == handoff.capability->tag)
        error = poold_send(sender, handoff.slot.handle, handoff.slot.size, 0);
    else if (below(2))
        error = poold_send_slot(sender, &handoff.slot, 0);
    else
        error = poold_send_many(sender, &handoff.slot, 1, 0, NULL);
    if (!handoff_agrees(caller, &handoff, error, channel == BROADCAST, refusal))
        return;
    handoff.message.is_reference |= channel == BROADCAST;
    for (int i = channel; i < end; i++)
        model_push(&sequence.queues[i], handoff.message);
    model_end(handoff.capability);
}

static void receive(struct caller *caller)
{
    poold_slot slots[MOST_AT_ONCE];
    int channel = (int)below(CHANNELS);
    struct model_queue *queue = sequence_queue(caller, channel);
    poold_channel *receiver = caller->receivers[channel];
    size_t capacity = 1 + below(MOST_AT_ONCE), count = 1;
    int error = capacity > 1 ? poold_recv_many(receiver, slots, capacity, 0, &count)
                             : poold_recv(receiver, slots, 0);
    assert_int_equal(poold_channel_dropped(receiver),
                     queue->dropped - caller->dropped_before[channel]);
    if (!agrees(error, ONLY(queue->length ? 0 : POOLD_E_TIMEOUT)))
        return;
    assert_int_equal(count, capacity < queue->length ? capacity : queue->length);
    for (size_t i = 0; i < count; i++)
        sequence_verify(caller, model_receive(model_pop(queue), caller->number, slots[i].handle),
                        &slots[i]);
}

static void be_reclaimed(struct caller *caller)
{
    bool by_force = below(2);
    report(sequence.daemon, "reclaim",
           value_of("{s:s,s:b}", "client", text_of("caller%d", caller->number), "force", by_force));
    model_revoke(caller->number, by_force);
}

static void make_one_call(uint64_t seed, uint64_t number)
{
    /* clang-format off */
#define CALL(function, weight) {#function, function, weight}
    /* clang-format on */
    static const struct {
        const char *name;
        void (*make)(struct caller *caller);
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
    struct caller *caller = &sequence.callers[below(MODEL_CLIENTS)];
    snprintf(position, sizeof position,
             "POOLD_SEED=%" PRIu64 ", call %" PRIu64 ": %s by caller%d\n", seed, number,
             calls[i].name, caller->number);
    calls[i].make(caller);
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
            sequence_check_reports();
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
