/* Ties a circuit (proto/ledger/circuit.h) to its queue. While the channel's header names one, the
 * ring's tail stands still, and the circuit's messages follow whatever is in the ring. So whoever
 * would send, sleep or count there ends the circuit first, which puts its messages into the ring.
 */
#pragma once

#include "proto/channel/channel.h"
#include "proto/ledger/circuit.h"

/* A channel names a way of a circuit as  epoch:32 | way:8 | number:8 | pool:16,  which is never 0.
 */
static inline uint64_t circuit_name(uint32_t pool, uint32_t number, unsigned way, uint32_t epoch)
{
    return (uint64_t)epoch << 32 | way << 24 | number << 16 | pool;
}

static inline uint32_t circuit_name_pool(uint64_t name)
{
    return name % POOL_IDS;
}

static inline uint32_t circuit_name_number(uint64_t name)
{
    return (uint32_t)(name >> 16) % CIRCUITS;
}

static inline unsigned circuit_name_way(uint64_t name)
{
    return (unsigned)(name >> 24) % WAYS;
}

static inline uint32_t circuit_name_epoch(uint64_t name)
{
    return (uint32_t)(name >> 32);
}

/* Returns the name of the channel's circuit, or 0. */
static inline uint64_t channel_circuit(const struct channel_view *view)
{
    return atomic_load(&view->header->circuit);
}

/* Any of the channel's clients can write the name, so it may be that of another channel's circuit.
 */
static inline bool circuit_serves(const struct circuit_way *way, const struct channel_view *view)
{
    return atomic_load(&way->first_route) == route_make(view->id, 0, 0);
}

struct circuit_ring channel_ring_for_circuit(const struct channel_view *view);
/* Says whether nobody has sent, or begun to, since that. */
bool channel_ring_is_still(const struct channel_view *view, const struct circuit_ring *ring);
/* Evicts the named circuit, and delivers that way. `context` is its pool's, or NULL if that has
 * gone. Returns false if the kernel refused the barrier. */
bool circuit_end(const struct channel_view *view, const struct ledger_context *context,
                 uint64_t name);
