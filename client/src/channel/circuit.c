#include "client/src/channel/circuit.h"

#include <sched.h>

#include "client/src/channel/circuit_step.h"
#include "client/src/model/context.h"
#include "proto/ledger/handoff.h"

#define MOST_LOOKS_TO_WAIT 1024

/* Returns this thread's end if it is in use for the named circuit, and else NULL. Sets *pool. */
static struct poold_end_ *own_end(const poold_channel *channel, uint64_t name, poold_pool **pool)
{
    if (!name || !(*pool = channel->client->pools[circuit_name_pool(name)]))
        return NULL;
    struct poold_circuit_ *ends = &pool_own(*pool)->inlined.circuit;
    struct poold_end_ *end = channel->sends ? &ends->sending : &ends->receiving;
    return end->name == name ? end : NULL;
}

void channel_end_named_circuit(poold_channel *channel, uint64_t name)
{
    poold_pool *pool = NULL;
    struct poold_end_ *end = own_end(channel, name, &pool);
    if (end)
        circuit_give_up(pool, end);
    if (!pool || !pool->is_direct) {
        struct exchange exchange;
        channel_begin_exchange(channel, &exchange, "ring");
        exchange_finish(&exchange);
        return;
    }
    struct ledger_context context = pool_context(pool, 0);
    while (!circuit_end(&channel->view, &context, name))
        sched_yield();
}

bool circuit_settle_step(poold_channel *channel, poold_handle handle)
{
    poold_pool *pool = channel->client->pools[handle_pool(handle)];
    struct poold_circuit_ *ends = &pool_own(pool)->inlined.circuit;
    struct poold_end_ *end = channel->sends ? &ends->sending : &ends->receiving;
    uint64_t name = end->name;
    bool has_counted = circuit_give_up(pool, end);
    if (channel->sends)
        channel_end_named_circuit(channel, name);
    return has_counted;
}

/* ---- Opening ---- */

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
    return policy->was_two_way =
               last_hint + pool->ledger.generation_unit == handle &&
               policy->was_two_way == has_lasted &&
               circuit_end_is_free(pool, &pool_own(pool)->inlined.circuit.receiving);
}

static void open_circuit(poold_channel *channel, poold_pool *pool, bool is_two_way)
{
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *ends = &own->inlined.circuit;
    struct ledger_context context = pool_context(pool, 0);
    if (!circuit_open(&context, is_two_way, &own->circuit_number))
        return;
    struct circuit *circuit = &pool->ledger.circuits[own->circuit_number - 1];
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

/* ---- Sending ---- */

/* The sender may send until the ring and the circuit together are at the queue's depth. */
static bool has_room(const poold_channel *channel, struct pool_thread *own, uint64_t word)
{
    if (circuit_knows_of_room(own, word))
        return true;
    circuit_refresh(own);
    uint32_t in_ring = own->received ? 0 : ring_length(&channel->view, 0);
    uint32_t depth = ring_depth(&channel->view, channel_ring(&channel->view, 0));
    own->send_limit = own->received + (depth > in_ring ? depth - in_ring : 0);
    return circuit_knows_of_room(own, word);
}

/* Writes the next entry for a slot that was acquired outside the circuit, if that can join it. */
static bool admit(poold_pool *pool, struct pool_thread *own, poold_slot slot, uint16_t site)
{
    const struct ledger *ledger = &pool->ledger;
    struct poold_circuit_ *ends = &own->inlined.circuit;
    uint64_t ours = ends->sending.word, bits = slot.handle & ledger->index_field;
    if (bits >= ledger->index_limit || slot.size > ledger->geometry.slot_size ||
        sender_admitted(ours) >=
            (ends->is_two_way ? CIRCUIT_MOST_SLOTS_EACH_WAY : CIRCUIT_MOST_SLOTS))
        return false;
    uint32_t index = handle_index(ledger, slot.handle);
    uint64_t word = ledger_raw_word(ledger, index);
    /* One that was handed to this client has a tag and an origin, which an entry has no room for.
     */
    if (!poold_fits_(&pool->fast, slot.handle, bits, word, pool->fast.held_offset) ||
        message_has_arrived(load_relaxed(&ledger->records[index].message), word))
        return false;
    struct ledger_context context = pool_context(pool, 0);
    struct circuit_way *way = end_way(&ends->sending);
    poold_handle arriving = slot.handle + ledger->generation_unit;
    size_t at = sender_sent(ours) % CIRCUIT_ENTRIES;
    if (!ends->is_two_way)
        ends->returning[at] = (struct poold_returning_){arriving, ledger_slot_data(ledger, index)};
    store_relaxed(&way->acquired[at], 0);
    store_relaxed(&way->sent[at], site);
    circuit_write_entry(way, at, arriving, &slot);
    return circuit_admit(&context, circuit_name_number(ends->sending.name), index, word);
}

size_t circuit_send(poold_channel *channel, const poold_slot *slots, size_t count,
                    const poold_site *site)
{
    poold_pool *pool = NULL;
    struct poold_end_ *end = own_end(channel, channel_circuit(&channel->view), &pool);
    if (!end || !pool_allows_site(pool, site) || sender_sent(end->word) > CIRCUIT_MOST_SENT)
        return CIRCUIT_UNFIT;
    struct pool_thread *own = pool_own(pool);
    struct circuit_way *way = end_way(end);
    uint64_t word = end->word;
    uint32_t first = sender_sent(word), done = 0;
    uint16_t id = site_cached_id(site);
    if (!has_room(channel, own, word))
        return gate_is_open(&end_circuit(end)->gate) ? 0 : CIRCUIT_UNFIT;
    /* Until they are committed, the slots need their old entries as well as their new ones. */
    count =
        at_most(at_most(count, own->send_limit - first), CIRCUIT_ENTRIES - sender_admitted(word));
    for (; done < count && circuit_resend(pool, own, word, &slots[done], id); done++)
        word += SENT_ONE;
    if (!done) {
        if (!admit(pool, own, *slots, id))
            return CIRCUIT_UNFIT;
        word += ADMITTED_ONE + SENT_ONE;
        done = 1;
    }
    if (poold_commit_end_(end, end->way->sender_word, word))
        return circuit_settle_step(channel, slots->handle) ? done : CIRCUIT_UNFIT;
    for (uint32_t i = 0; i < done; i++)
        circuit_stamp(way, first + i);
    return done;
}

/* ---- Receiving ---- */

/* Returns the thread's receiving end, now in use for the named way, or NULL. */
static __attribute__((noinline)) struct poold_end_ *join(const poold_channel *channel,
                                                         poold_pool *pool, uint64_t name)
{
    uint32_t number = circuit_name_number(name);
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *ends = &own->inlined.circuit;
    if (!poold_thread_v2 || number >= circuits_used(&pool->ledger) || channel->poller.fd >= 0 ||
        load_relaxed(&pool->prefaulted))
        return NULL;
    struct circuit *circuit = &pool->ledger.circuits[number];
    struct circuit_way *way = &circuit->ways[circuit_name_way(name)];
    if (!circuit_serves(way, &channel->view) || (!pool->may_cache && !barrier_register()))
        return NULL;
    pool->may_cache = true;
    bool is_free = circuit_end_is_free(pool, &ends->receiving);
    if (circuit_name_way(name) == WAY_BACK) {
        /* Only the opener can receive there, and its end has been kept for that. */
        if (end_way(&ends->receiving) != way ||
            circuit_name_epoch(ends->sending.name) != circuit_name_epoch(name))
            return NULL;
    } else {
        bool is_two_way = atomic_load(&circuit->is_two_way); /* of the epoch, if it can be joined */
        struct ledger_context context = pool_context(pool, 0);
        if (!is_free || (is_two_way && !circuit_end_is_free(pool, &ends->sending)) ||
            !circuit_join(&context, number, circuit_name_epoch(name)))
            return NULL;
        end_begin(own, &ends->receiving, circuit, WAY_OUT);
        if ((ends->is_two_way = is_two_way))
            end_begin(own, &ends->sending, circuit, WAY_BACK);
    }
    ends->receiving.name = name;
    return &ends->receiving;
}

size_t circuit_receive(poold_channel *channel, poold_slot *restrict out, size_t capacity,
                       const poold_site *site)
{
    poold_pool *pool = NULL;
    uint64_t name = channel_circuit(&channel->view), position = 0, cell = 0;
    struct poold_end_ *end = own_end(channel, name, &pool);
    if (!pool_allows_site(pool, site))
        return CIRCUIT_UNFIT;
    /* The sender may have put more into the ring just before it opened the circuit, or someone may
     * have begun to deliver it. */
    if (!end &&
        (ring_peek(&channel->view, 0, 0, &position, &cell) || !(end = join(channel, pool, name))))
        return CIRCUIT_UNFIT;
    struct pool_thread *own = pool_own(pool);
    struct circuit_way *way = end_way(end);
    uint32_t first = receiver_received(end->word), time = poold_gate_(end->gate), count = 0;
    uint32_t evidence = time + site_cached_id(site);
    for (; count < capacity && circuit_is_stamped(way, first + count); count++) {
        size_t at = (first + count) % CIRCUIT_ENTRIES;
        store_relaxed(&way->received[at], evidence);
        if (!circuit_take(pool, own, way, at, &out[count]))
            return CIRCUIT_UNFIT;
        __builtin_prefetch(out[count].data);
    }
    if (!count)
        return time ? 0 : CIRCUIT_UNFIT;
    if (poold_commit_end_(end, end->way->receiver_word, end->word + count * RECEIVED_ONE) &&
        !circuit_give_up(pool, end))
        return CIRCUIT_UNFIT;
    return count;
}

bool circuit_is_ready(poold_channel *channel)
{
    poold_pool *pool = NULL;
    struct poold_end_ *end = own_end(channel, channel_circuit(&channel->view), &pool);
    if (!end || !gate_is_open(&end_circuit(end)->gate))
        return true;
    return channel->sends ? has_room(channel, pool_own(pool), end->word)
                          : circuit_is_stamped(end_way(end), receiver_received(end->word));
}
