/* The parts of a send and of a receive on a circuit, and those steps for one slot. They are inlined
 * and call nothing, since saving registers would double their stores. Whatever they leave undone,
 * circuit.h can do. */
#pragma once

#include "client/src/channel/endpoint.h"
#include "client/src/slots/circuit_end.h"
#include "proto/base/bounds.h"
#include "proto/channel/circuit_delivery.h"

#define CIRCUIT_ENTRIES_AHEAD 16
#define CIRCUIT_ENTRIES_IN_LINE 4
#define CIRCUIT_SLOTS_AHEAD 4

/* This is a receive that was not made, with nothing in the ring either: that stays empty from the
 * circuit's first message until the gate closes. */
#define CIRCUIT_IS_EMPTY (-1)

ALWAYS_INLINE bool circuit_knows_of_room(const struct pool_thread *own, uint64_t word)
{
    return (int32_t)(own->send_limit - sender_sent(word)) > 0;
}

/* Writes the entry at that place, apart from its evidence. */
ALWAYS_INLINE void circuit_write_entry(struct circuit_way *way, size_t at, poold_handle arriving,
                                       const poold_slot *slot)
{
    uint32_t length = (uint32_t)slot->size;
    store_relaxed(&way->entries[at].handle, arriving);
    if (POOLD_RARELY_(slot->tag)) {
        store_relaxed(&way->tags[at], slot->tag);
        length |= ENTRY_HAS_TAG;
    }
    store_relaxed(&way->entries[at].length, length);
}

/* Writes the entry after the sender's `word`, if the slot is the oldest that it has retaken. */
ALWAYS_INLINE bool circuit_resend(const poold_pool *pool, struct pool_thread *own, uint64_t word,
                                  const poold_slot *slot, uint32_t site)
{
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    struct circuit_way *way = end_way(&circuit->sending);
    size_t at = word % CIRCUIT_ENTRIES;
    store_relaxed(&way->sent[at], site);
    if (POOLD_RARELY_(!sender_holds(word)) || POOLD_RARELY_(slot->size > pool->fast.slot_size))
        return false;
    size_t oldest = sender_resent(word) % CIRCUIT_ENTRIES;
    poold_handle handle = circuit->returning[oldest].handle + pool->fast.generation_unit;
    if (POOLD_RARELY_(slot->handle != handle))
        return false;
    handle += pool->fast.generation_unit;
    if (!circuit->is_two_way) {
        circuit->returning[at].data = circuit->returning[oldest].data;
        circuit->returning[at].handle = handle;
    }
    store_relaxed(&way->acquired[at], load_relaxed(&way->retaken[oldest]));
    circuit_write_entry(way, at, handle, slot);
    return true;
}

/* Fetches what the receiver has been reading, and the next few sends will write. */
ALWAYS_INLINE void circuit_prefetch(const struct poold_circuit_ *circuit, uint64_t word)
{
    prefetch_to_write(
        &circuit->sending.way->entries[(word + CIRCUIT_ENTRIES_AHEAD) % CIRCUIT_ENTRIES]);
    uint16_t first = sender_retaken(word) + CIRCUIT_SLOTS_AHEAD;
    if ((int16_t)(circuit->freed - first) < CIRCUIT_ENTRIES_IN_LINE)
        return;
#pragma GCC unroll 4
    for (unsigned i = 0; i < CIRCUIT_ENTRIES_IN_LINE; i++)
        prefetch_to_write(circuit->returning[(first + i) % CIRCUIT_ENTRIES].data);
}

/* Call once the entry's commit has found the gate open. */
ALWAYS_INLINE void circuit_stamp(struct circuit_way *way, uint32_t number)
{
    /* Release: pairs with circuit_is_stamped(). */
    store_release(&way->entries[number % CIRCUIT_ENTRIES].stamp, number + 1);
}

ALWAYS_INLINE bool circuit_is_stamped(const struct circuit_way *way, uint32_t number)
{
    return atomic_load_explicit(&way->entries[number % CIRCUIT_ENTRIES].stamp,
                                memory_order_acquire) == number + 1;
}

/* Prepares the receive of a stamped entry's slot. Returns false if the entry is damaged. */
ALWAYS_INLINE bool circuit_take(const poold_pool *pool, struct pool_thread *own,
                                struct circuit_way *way, size_t at, poold_slot *out)
{
    poold_handle handle = load_relaxed(&way->entries[at].handle);
    /* With another pool's id, the rotation makes this too large. */
    uint64_t bits = (handle ^ pool->ledger.geometry.salt) & (pool->fast.generation_unit - 1);
    uint64_t index = bits >> HANDLE_POOL_BITS | bits << (64 - HANDLE_POOL_BITS);
    if (POOLD_RARELY_(index >= load_relaxed(&pool->payload.writable)))
        return false;
    char *data = pool->fast.data + index * pool->fast.stride;
    if (own->inlined.circuit.is_two_way) {
        own->inlined.circuit.returning[at].handle = handle;
        own->inlined.circuit.returning[at].data = data;
    }
    out->handle = handle;
    out->data = data;
    size_t length = load_relaxed(&way->entries[at].length);
    out->tag = 0;
    if (POOLD_RARELY_(length > pool->fast.slot_size)) {
        out->tag = load_relaxed(&way->tags[at]);
        length = at_most(length & ~ENTRY_HAS_TAG, pool->fast.slot_size);
    }
    out->size = length;
    return true;
}

/* These two return what has become of the step. The caller has checked the channel's role. */

ALWAYS_INLINE int circuit_send_one(const poold_channel *channel, const poold_slot *slot,
                                   const poold_site *site)
{
    poold_pool *pool = channel->client->pools[handle_pool(slot->handle)];
    if (POOLD_RARELY_(!pool)) /* as in a forked child */
        return POOLD_NOT_MADE_;
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    struct poold_end_ *end = &circuit->sending;
    if (!end->name || POOLD_RARELY_(end->name != channel_circuit(&channel->view)) ||
        POOLD_RARELY_(!site))
        return POOLD_NOT_MADE_;
    size_t id = site_cached_id(site);
    uint64_t word = end->word;
    if (POOLD_RARELY_(!poold_site_is_open_(&pool->fast, id)) ||
        POOLD_RARELY_(!circuit_knows_of_room(own, word)) ||
        POOLD_RARELY_(!circuit_resend(pool, own, word, slot, id)))
        return POOLD_NOT_MADE_;
    struct circuit_way *way = end_way(end);
    if (poold_commit_end_(end, (uint64_t *)&way->sender_word, word + SENT_ONE))
        return POOLD_CIRCUIT_IN_DOUBT_;
    circuit_stamp(way, sender_sent(word));
    if (word % CIRCUIT_ENTRIES_IN_LINE == 0)
        circuit_prefetch(circuit, word);
    return POOLD_MADE_;
}

ALWAYS_INLINE int circuit_receive_one(const poold_channel *channel, poold_slot *out,
                                      const poold_site *site)
{
    if (POOLD_RARELY_(!channel->client->is_ours))
        return POOLD_NOT_MADE_;
    uint64_t name = channel_circuit(&channel->view);
    poold_pool *pool = channel->client->pools[circuit_name_pool(name)];
    if (!pool)
        return POOLD_NOT_MADE_;
    struct pool_thread *own = pool_own(pool);
    struct poold_end_ *end = &own->inlined.circuit.receiving;
    if (POOLD_RARELY_(end->name != name) || POOLD_RARELY_(!site))
        return POOLD_NOT_MADE_;
    uint16_t id = site_cached_id(site);
    struct circuit_way *way = end_way(end);
    size_t at = end->word % CIRCUIT_ENTRIES;
    if (POOLD_RARELY_(!poold_site_is_open_(&pool->fast, id)))
        return POOLD_NOT_MADE_;
    if (POOLD_RARELY_(!circuit_is_stamped(way, receiver_received(end->word))))
        return end->word && poold_gate_(end->gate) ? CIRCUIT_IS_EMPTY : POOLD_NOT_MADE_;
    store_relaxed(&way->received[at], poold_gate_(end->gate) + id);
    if (POOLD_RARELY_(!circuit_take(pool, own, way, at, out)))
        return POOLD_NOT_MADE_;
    return poold_commit_end_(end, (uint64_t *)&way->receiver_word, end->word + RECEIVED_ONE);
}
