/* Implements the steps on one ring of a channel. channel.h has the model. */
#pragma once

#include "proto/channel/channel.h"

static inline bool ring_is_past(struct channel_view *view, uint32_t ring, uint64_t tail,
                                uint32_t limit)
{
    /* The view's threads share this cached head, and overwrite the cells behind it. It is ordered
     * as the real head is, so that if ring_peek() reads such a cell, it then sees the head moved.
     */
    if ((int64_t)(tail - atomic_load(&view->heads[ring])) < (int64_t)limit)
        return false;
    uint64_t head = atomic_load(&channel_ring(view, ring)->head);
    store_release(&view->heads[ring], head);
    return (int64_t)(tail - head) >= (int64_t)limit;
}

static inline uint32_t ring_depth(const struct channel_view *view, const struct ring_header *header)
{
    /* This is not relaxed: a sender that armed the doorbell must see a new depth, or be woken. */
    uint32_t depth = atomic_load(&header->depth), most = channel_most_depth(view);
    return depth && depth < most ? depth : most;
}

static inline bool ring_is_full(struct channel_view *view, uint32_t ring)
{
    const struct ring_header *header = channel_ring(view, ring);
    return ring_is_past(view, ring, atomic_load(&header->tail), ring_depth(view, header));
}

/* Returns how many slots the ring has room for, counting no further than `enough`. */
static inline uint32_t ring_room(struct channel_view *view, uint32_t ring, uint32_t enough)
{
    const struct ring_header *header = channel_ring(view, ring);
    uint64_t tail = atomic_load(&header->tail);
    uint32_t depth = ring_depth(view, header);
    if (!enough || !ring_is_past(view, ring, tail + enough - 1, depth))
        return enough;
    int64_t room = (int64_t)(depth - (tail - load_relaxed(&view->heads[ring])));
    return room > 0 && room <= enough ? (uint32_t)room : 0;
}

/* Commits a SENDING slot. Returns false at the ring's depth or, with `beyond_depth`, its size. */
static inline __attribute__((always_inline)) bool ring_publish(struct channel_view *view,
                                                               uint32_t ring, struct record *record,
                                                               uint64_t handle, bool beyond_depth)
{
    struct ring_header *header = channel_ring(view, ring);
    uint32_t limit = beyond_depth ? UINT32_C(1) << view->cell_bits : ring_depth(view, header);
    uint32_t length = (uint32_t)load_relaxed(&record->message);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t tail = atomic_load(&header->tail);
        uint32_t at = ring_cell_index(view, tail);
        if (ring_is_past(view, ring, tail, limit))
            return false;
        prefetch_to_write(&header->cells[at]); /* or the load and the swap each fetch it */
        uint64_t cell = atomic_load(&header->cells[at]);
        /* If the tail has not moved, the cell is of its lap or the one before. */
        if (atomic_load(&header->tail) != tail)
            continue;
        bool is_ours = !cell_is_written(view, tail, cell);
        if (is_ours) {
            store_relaxed(&record->message,
                          (uint64_t)route_make(view->id, ring, at) << 32 | length);
            is_ours = atomic_compare_exchange_strong(&header->cells[at], &cell,
                                                     (handle & ~LAP_BIT) | cell_lap(view, tail));
        }
        atomic_compare_exchange_strong(&header->tail, &tail, tail + 1);
        if (is_ours)
            return true;
    }
    return false;
}

/* Reads the cell `ahead` places past the head, and its position. Returns false if it is empty. */
static inline bool ring_peek(const struct channel_view *view, uint32_t ring, uint32_t ahead,
                             uint64_t *position, uint64_t *cell)
{
    const struct ring_header *header = channel_ring(view, ring);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t head = atomic_load(&header->head);
        *position = head + ahead;
        *cell = atomic_load(&header->cells[ring_cell_index(view, *position)]);
        /* If the head has not moved, the cell is of its lap or the one before. */
        if (atomic_load(&header->head) == head)
            return cell_is_written(view, *position, *cell);
    }
    return false;
}

/* Moves the head from `position` past `count` cells, whose slots someone must have taken. */
static inline void ring_pass(const struct channel_view *view, uint32_t ring, uint64_t position,
                             uint32_t count)
{
    uint64_t end = position + count;
    for (int tries = 0; tries < SWAP_TRIES && (int64_t)(end - position) > 0; tries++)
        if (atomic_compare_exchange_strong(&channel_ring(view, ring)->head, &position, end))
            return;
}

/* Returns the word of the slot that the cell at `position` names, or 0 if that has been taken. The
 * cell's index must be within the ledger. */
static inline uint64_t cell_word(const struct channel_view *view, uint32_t ring, uint64_t position,
                                 uint64_t cell, const struct ledger *ledger)
{
    uint32_t index = handle_index(ledger, cell);
    uint64_t word = ledger_word(ledger, index);
    bool is_there = word_is_queued(word) && cell_names(cell, handle_make(ledger, index, word)) &&
                    record_route(&ledger->records[index]) ==
                        route_make(view->id, ring, ring_cell_index(view, position));
    return is_there ? word : 0;
}
