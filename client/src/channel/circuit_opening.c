#include "client/src/channel/circuit_opening.h"

#include "client/src/channel/circuit.h"
#include "client/src/model/context.h"
#include "client/src/slots/circuit_end.h"

#define MOST_LOOKS_TO_WAIT 1024

void circuit_note_new_sender(poold_channel *channel)
{
    size_t none = 0;
    /* This precedes the look for a circuit, and the opener's look at this follows its opening. */
    if (!poold_thread_v2 ||
        !atomic_compare_exchange_strong(&channel->sending_thread, &none, poold_thread_v2))
        channel->sending_thread = MANY_THREADS;
}

/* A sender with a descriptor has to rearm it, which no step on a circuit does. */
static bool allows_circuit(const poold_channel *channel)
{
    const struct channel_view *view = &channel->view;
    return channel_flags(view) == CHANNEL_ALLOWS_CIRCUIT &&
           channel->sending_thread == poold_thread_v2 && channel->poller.fd < 0 &&
           !(atomic_load(&channel_ring(view, 0)->wanted) & WANTED_BY_ANY);
}

/* Makes the channel that of the way on which this thread sends. */
static void name_circuit(poold_channel *channel, poold_pool *pool, struct poold_end_ *end)
{
    struct circuit *circuit = end_circuit(end);
    struct circuit_ring ring = channel_ring_for_circuit(&channel->view);
    uint64_t name = circuit_name(pool->id, (uint32_t)(circuit - pool->ledger.circuits),
                                 (unsigned)(end_way(end) - circuit->ways),
                                 gate_epoch(atomic_load(&circuit->gate.word)));
    circuit_set_ring(end_way(end), &ring);
    atomic_store(&channel->view.header->circuit, end->name = name);
    /* A sleeper, another thread or the daemon says so, and then looks for a circuit. */
    if (!allows_circuit(channel) || !channel_ring_is_still(&channel->view, &ring))
        channel_end_named_circuit(channel, name);
}

/* Counts a look. Returns true if the queue has been busy for long enough. */
static bool has_earned_circuit(poold_channel *channel)
{
    struct circuit_policy *policy = &channel->circuit_policy;
    const struct channel_view *view = &channel->view;
    uint32_t now = load_relaxed(&view->header->tick), ticks = now - policy->looked_at;
    uint32_t sleeps = load_relaxed(&channel_ring(view, 0)->wanted) / (WANTED_BY_ANY + 1) +
                      load_relaxed(&view->header->wanted) / (WANTED_BY_ANY + 1);
    bool is_busy = ticks < 2 && sleeps == policy->sleeps;
    policy->looks_to_wait = ticks < 32 ? policy->looks_to_wait >> ticks : 0;
    policy->looks = is_busy ? policy->looks + 1 : 0;
    policy->looked_at = now;
    policy->sleeps = sleeps;
    if (policy->looks <= policy->looks_to_wait)
        return false;
    policy->looks = 0;
    if (policy->looks_to_wait < MOST_LOOKS_TO_WAIT)
        policy->looks_to_wait = 2 * policy->looks_to_wait + 1;
    return true;
}

/* A thread that sends what it has just released may be answering, or a stage in a pipeline. Only
 * trying tells, so it changes the kind after a circuit that did not last. */
static bool wants_two_ways(poold_channel *channel, poold_pool *pool, poold_handle handle)
{
    struct circuit_policy *policy = &channel->circuit_policy;
    const struct hints *hints = pool_lane(pool, poold_lane_v1);
    uint64_t last_hint = load_relaxed(&hints->handles[load_relaxed(&hints->top) % HINT_DEPTH]);
    uint32_t carried = (uint32_t)atomic_load(&channel_ring(&channel->view, 0)->skipped);
    bool has_lasted = carried - policy->carried_before >= CIRCUIT_SENDS_BETWEEN_LOOKS;
    policy->carried_before = carried;
    bool has_just_released = last_hint + pool->ledger.generation_unit == handle;
    bool is_its_turn = has_lasted ? policy->was_two_way : !policy->was_two_way;
    policy->was_two_way = has_just_released && is_its_turn &&
                          circuit_end_is_free(pool, &pool_own(pool)->inlined.circuit.receiving);
    return policy->was_two_way;
}

static void open_circuit(poold_channel *channel, poold_pool *pool, bool is_two_way)
{
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *ends = &own->inlined.circuit;
    struct ledger_context context = pool_context(pool, 0);
    struct circuit *circuit = circuit_open(&context, is_two_way);
    if (!circuit)
        return;
    end_begin(own, &ends->sending, circuit, WAY_OUT);
    if ((ends->is_two_way = is_two_way))
        end_begin(own, &ends->receiving, circuit, WAY_BACK);
    name_circuit(channel, pool, &ends->sending);
}

void circuit_consider(poold_channel *channel, poold_pool *pool, poold_handle handle)
{
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *ends = &own->inlined.circuit;
    bool is_due = atomic_exchange(&channel->circuit_policy.is_due, false);
    if (!pool->may_cache || !poold_thread_v2 || !allows_circuit(channel))
        return;
    if (ends->is_two_way && !ends->sending.name) {
        if (!circuit_end_is_free(pool, &ends->sending) && sender_holds(ends->sending.word) &&
            handle == ends->returning->handle + pool->ledger.generation_unit)
            name_circuit(channel, pool, &ends->sending);
    } else if (is_due && has_earned_circuit(channel) && circuit_end_is_free(pool, &ends->sending)) {
        open_circuit(channel, pool, wants_two_ways(channel, pool, handle));
    }
}
