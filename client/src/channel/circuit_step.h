/* The parts of a send and of a receive on a circuit, and those steps for one slot. They are inlined
 * and call nothing, since saving registers would double their stores. Whatever they leave undone,
 * circuit.h can do. */
#pragma once

#include "client/src/channel/endpoint.h"
#include "client/src/slots/circuit_end.h"
#include "proto/base/bounds.h"
#include "proto/channel/circuit_delivery.h"

#define CIRCUIT_ENTRIES_AHEAD 16
#define CIRCUIT_SLOTS_AHEAD 4

ALWAYS_INLINE bool circuit_knows_of_room(const struct pool_thread *own, uint64_t word)
{
    return (int32_t)(own->send_limit - sender_sent(word)) > 0;
}

/* Writes the entry that comes after the sender's `word`. The slot's `data` need not be set. */
ALWAYS_INLINE void circuit_write_entry(struct circuit_way *way, uint64_t word, poold_slot slot,
                                       uint32_t acquired, uint16_t site)
{
    uint32_t at = sender_sent(word) % CIRCUIT_ENTRIES, length = (uint32_t)slot.size;
    store_relaxed(&way->acquired[at], acquired);
    store_relaxed(&way->sent[at], site);
    if (POOLD_RARELY_(slot.tag)) {
        store_relaxed(&way->tags[at], slot.tag);
        length |= ENTRY_HAS_TAG;
    }
    store_relaxed(&way->entries[at].handle, slot.handle);
    store_relaxed(&way->entries[at].length, length);
}

/* Writes that entry, if the slot is the oldest that the sender has retaken. */
ALWAYS_INLINE bool circuit_resend(const poold_pool *pool, struct pool_thread *own, uint64_t word,
                                  poold_slot slot, uint16_t site)
{
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    struct circuit_way *way = end_way(&circuit->sending);
    uint32_t oldest = sender_resent(word) % CIRCUIT_ENTRIES;
    uint64_t unit = pool->fast.generation_unit;
    if (POOLD_RARELY_(!sender_holds(word)) ||
        POOLD_RARELY_(slot.handle != circuit->returning[oldest].handle + unit) ||
        POOLD_RARELY_(slot.size > pool->fast.slot_size))
        return false;
    slot.handle += unit;
    if (!own->is_two_way)
        circuit->returning[sender_sent(word) % CIRCUIT_ENTRIES] =
            (struct poold_returning_){slot.handle, circuit->returning[oldest].data};
    circuit_write_entry(way, word, slot, load_relaxed(&way->retaken[oldest]), site);
    return true;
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
ALWAYS_INLINE bool circuit_take(const poold_pool *pool, struct pool_thread *own, uint32_t number,
                                uint32_t evidence, poold_slot *out)
{
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    struct circuit_way *way = end_way(&circuit->receiving);
    uint32_t at = number % CIRCUIT_ENTRIES;
    poold_handle handle = load_relaxed(&way->entries[at].handle);
    uint64_t length = load_relaxed(&way->entries[at].length), tag = 0;
    uint32_t index = handle_index(&pool->ledger, handle);
    if (POOLD_RARELY_(length & ENTRY_HAS_TAG)) {
        tag = load_relaxed(&way->tags[at]);
        length -= ENTRY_HAS_TAG;
    }
    if (POOLD_RARELY_(index >= load_relaxed(&pool->payload.writable)) ||
        POOLD_RARELY_(handle_pool(handle) != pool->id) ||
        POOLD_RARELY_(length > pool->fast.slot_size))
        return false;
    void *data = ledger_slot_data(&pool->ledger, index);
    if (own->is_two_way) {
        prefetch_to_write(data);
        circuit->returning[at] = (struct poold_returning_){handle, data};
    }
    store_relaxed(&way->received[at], evidence);
    __asm__("" : "+r"(data), "+r"(length)); /* a vector store would delay a release's load */
    *out = (poold_slot){handle, data, (size_t)length, tag};
    return true;
}

/* These two return what has become of the step. The caller has checked the channel's role. */

ALWAYS_INLINE int circuit_send_one(const poold_channel *channel, poold_slot slot,
                                   const poold_site *site)
{
    poold_pool *pool = channel->client->pools[handle_pool(slot.handle)];
    if (POOLD_RARELY_(!pool))
        return POOLD_NOT_MADE_;
    struct pool_thread *own = pool_own(pool);
    struct poold_circuit_ *circuit = &own->inlined.circuit;
    struct poold_end_ *end = &circuit->sending;
    uint64_t word = end->word;
    /* An end that has no channel knows of no room. */
    if (!circuit_knows_of_room(own, word) ||
        POOLD_RARELY_(end->name != channel_circuit(&channel->view)) || POOLD_RARELY_(!site))
        return POOLD_NOT_MADE_;
    uint16_t id = site_cached_id(site);
    if (POOLD_RARELY_(!poold_site_is_open_(&pool->fast, id)) ||
        !circuit_resend(pool, own, word, slot, id))
        return POOLD_NOT_MADE_;
    struct circuit_way *way = end_way(end);
    if (poold_commit_end_(end, end->way->sender_word, word + SENT_ONE))
        return POOLD_CIRCUIT_IN_DOUBT_;
    circuit_stamp(way, sender_sent(word));
#ifndef NO_P1
    prefetch_to_write(&way->entries[(word + CIRCUIT_ENTRIES_AHEAD) % CIRCUIT_ENTRIES]);
#endif
#ifndef NO_P2
    /* The receiver has been reading the slots that will be written next. */
    uint16_t later = sender_retaken(word) + CIRCUIT_SLOTS_AHEAD;
    if ((int16_t)(circuit->freed - later) > 0)
        prefetch_to_write(circuit->returning[later % CIRCUIT_ENTRIES].data);
#endif
    return POOLD_MADE_;
}

ALWAYS_INLINE int circuit_receive_one(const poold_channel *channel, poold_slot *out,
                                      const poold_site *site)
{
    uint64_t name = channel_circuit(&channel->view);
    poold_pool *pool = channel->client->pools[circuit_name_pool(name)];
    if (!pool || POOLD_RARELY_(!site))
        return POOLD_NOT_MADE_;
    struct pool_thread *own = pool_own(pool);
    struct poold_end_ *end = &own->inlined.circuit.receiving;
    uint16_t id = site_cached_id(site);
    uint64_t word = end->word;
    if (POOLD_RARELY_(end->name != name) || POOLD_RARELY_(!poold_site_is_open_(&pool->fast, id)) ||
        !circuit_is_stamped(end_way(end), receiver_received(word)) ||
        !circuit_take(pool, own, receiver_received(word), poold_gate_(end->gate) + id, out))
        return POOLD_NOT_MADE_;
    return poold_commit_end_(end, end->way->receiver_word, word + RECEIVED_ONE);
}
