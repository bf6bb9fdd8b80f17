/* The send and the receive of one slot on a circuit. They are inlined, as in slots/circuit_end.h.
 */
#pragma once

#include "client/src/channel/endpoint.h"
#include "client/src/slots/circuit_end.h"
#include "proto/channel/circuit_delivery.h"

#define CIRCUIT_ENTRIES_AHEAD 8

/* Returns this thread's end if it is in use for the named circuit, and else NULL. Sets *pool. */
ALWAYS_INLINE struct circuit_end *circuit_own_end(const poold_channel *channel, uint64_t name,
                                                  poold_pool **pool)
{
    if (!name || !(*pool = channel->client->pools[circuit_name_pool(name)]))
        return NULL;
    struct thread_cache *own = pool_own_cache(*pool);
    struct circuit_end *end = channel->sends ? &own->sending : &own->receiving;
    return end->name == name ? end : NULL;
}

/* A sender with a descriptor has to rearm it, which the general path does. */
ALWAYS_INLINE bool circuit_may_send(const poold_channel *channel, const poold_pool *pool,
                                    const struct circuit_end *end, const poold_site *site)
{
    return end && circuit_allows_site(pool, site) && end->counts.sent <= CIRCUIT_MOST_SENT &&
           load_relaxed(&channel->poller.fd) < 0;
}

ALWAYS_INLINE bool circuit_knows_of_room(const struct circuit_end *end)
{
    return (int32_t)(end->send_limit - end->counts.sent) > 0;
}

/* Begins the next entry, if the slot is the oldest that the sender has acquired from the circuit.
 */
ALWAYS_INLINE bool circuit_resend(const poold_pool *pool, struct circuit_end *end,
                                  poold_handle handle)
{
    struct circuit *shared = end->shared;
    uint32_t oldest = end->counts.resent;
    uint64_t slot = circuit_slot_at(shared, oldest) + 2 * WORD_GENERATION_ONE;
    if (oldest == end->counts.retaken || handle != circuit_slot_handle(&pool->ledger, slot))
        return false;
    struct circuit_entry *entry = &shared->entries[end->counts.sent % CIRCUIT_ENTRIES];
    store_relaxed(&entry->slot, slot);
    store_relaxed(&entry->acquired, load_relaxed(&shared->retaken[oldest % CIRCUIT_ENTRIES]));
    end->counts.resent = oldest + 1;
    return true;
}

/* Completes the entry that has been begun, and commits it. */
ALWAYS_INLINE enum circuit_step circuit_publish(struct circuit_end *end, uint32_t length,
                                                uint64_t tag, uint16_t site)
{
    struct circuit *shared = end->shared;
    uint32_t number = end->counts.sent++;
    struct circuit_entry *entry = &shared->entries[number % CIRCUIT_ENTRIES];
    store_relaxed(&entry->length, length);
    store_relaxed(&entry->tag, tag);
    store_relaxed(&entry->sent_at, site);
    if (circuit_commit_sender(end) == STEP_IN_DOUBT)
        return STEP_IN_DOUBT;
    store_release(&entry->stamp, number + 1); /* pairs with circuit_is_stamped() */
    prefetch_to_write(&shared->entries[(number + CIRCUIT_ENTRIES_AHEAD) % CIRCUIT_ENTRIES]);
    return STEP_MADE;
}

ALWAYS_INLINE bool circuit_is_stamped(const struct circuit *shared, uint32_t number)
{
    return atomic_load_explicit(&shared->entries[number % CIRCUIT_ENTRIES].stamp,
                                memory_order_acquire) == number + 1;
}

/* Prepares the receive of a stamped entry's slot. Returns false if the entry is damaged. */
ALWAYS_INLINE bool circuit_take(const poold_pool *pool, struct circuit *shared, uint32_t number,
                                uint16_t site, poold_slot *out)
{
    const struct ledger *ledger = &pool->ledger;
    const struct circuit_entry *entry = &shared->entries[number % CIRCUIT_ENTRIES];
    uint64_t slot = load_relaxed(&entry->slot);
    if (POOLD_RARELY_(!circuit_slot_is_usable(pool, slot)))
        return false;
    void *data = ledger_slot_data(ledger, circuit_slot_index(slot));
    __builtin_prefetch(data);
    store_relaxed(&shared->receipts[number % CIRCUIT_ENTRIES].received,
                  circuit_stamp(shared, site));
    *out = (poold_slot){circuit_slot_handle(ledger, slot + WORD_GENERATION_ONE), data,
                        message_length(ledger, load_relaxed(&entry->length)),
                        load_relaxed(&entry->tag)};
    return true;
}

/* For these two, the caller has checked the channel. */

ALWAYS_INLINE enum circuit_step circuit_send_one(const poold_channel *channel, poold_handle handle,
                                                 size_t length, uint64_t tag,
                                                 const poold_site *site)
{
    poold_pool *pool = NULL;
    struct circuit_end *end = circuit_own_end(channel, channel_circuit(&channel->view), &pool);
    if (!circuit_may_send(channel, pool, end, site) || length > pool->fast.slot_size ||
        !circuit_knows_of_room(end) || !circuit_resend(pool, end, handle))
        return STEP_NOT_MADE;
    return circuit_publish(end, (uint32_t)length, tag, site_cached_id(site));
}

ALWAYS_INLINE enum circuit_step circuit_receive_one(const poold_channel *channel, poold_slot *out,
                                                    const poold_site *site)
{
    poold_pool *pool = NULL;
    struct circuit_end *end = circuit_own_end(channel, channel_circuit(&channel->view), &pool);
    if (!end || !circuit_allows_site(pool, site))
        return STEP_NOT_MADE;
    uint32_t number = end->counts.received;
    if (!circuit_is_stamped(end->shared, number) ||
        !circuit_take(pool, end->shared, number, site_cached_id(site), out))
        return STEP_NOT_MADE;
    end->counts.received = number + 1;
    return circuit_commit_receiver(end);
}
