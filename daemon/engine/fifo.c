#include "daemon/engine/fifo.h"

#include <stdlib.h>

static bool keeps_ring(const struct pool *pool)
{
    return pool->settings.brokered && pool->settings.fifo;
}

static bool ring_enlarge(struct ring *ring, uint32_t capacity)
{
    uint32_t *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t i = 0; i < ring->count; i++)
        slots[i] = ring->slots[(ring->first + i) % ring->capacity];
    free(ring->slots);
    *ring = (struct ring){slots, capacity, 0, ring->count};
    return true;
}

/* The ring is only a hint: a slot that is missing from it is found by a search. */
void pool_queue_free_slot(struct pool *pool, uint32_t index)
{
    struct ring *ring = &pool->ring;
    if (ring->count == ring->capacity &&
        (ring->capacity > pool->extent.high || !ring_enlarge(ring, 2 * ring->capacity + 16)))
        return;
    ring->slots[(ring->first + ring->count++) % ring->capacity] = index;
}

static uint64_t take_oldest(const struct party *party)
{
    struct ring *ring = &party_pool(party)->ring;
    uint64_t handle = slot_take_unused(party);
    for (; !handle && ring->count; ring->count--, ring->first = (ring->first + 1) % ring->capacity)
        handle = slot_take_at(party, ring->slots[ring->first]);
    return handle ? handle : slot_take(party);
}

bool pool_take(const struct party *party, struct handle_array handles)
{
    if (!keeps_ring(party_pool(party)))
        return slots_take(party, handles);
    if (slots_count_free(party, (uint32_t)handles.count) < handles.count)
        return false;
    for (size_t i = 0; i < handles.count; i++) {
        *handle_at(handles, i) = take_oldest(party);
        if (!*handle_at(handles, i)) { /* a trim was quicker */
            handles.count = i;
            slots_put_back(party, handles);
            return false;
        }
    }
    return true;
}

void fifo_on_freed(const struct party *party, uint32_t index)
{
    struct pool *pool = party_pool(party);
    if (keeps_ring(pool))
        pool_queue_free_slot(pool, index);
}
