#include "client/src/channel/circuit.h"

#include <sched.h>

#include "client/src/channel/circuit_step.h"
#include "client/src/model/context.h"
#include "proto/ledger/handoff.h"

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
