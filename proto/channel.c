#include "proto/channel.h"

#define SPARE_CELLS 1024
#define LAP_BIT (UINT64_C(1) << 63)

uint32_t channel_cell_bits(uint32_t depth)
{
    uint32_t bits = 11;
    while (UINT32_C(1) << bits < depth + SPARE_CELLS)
        bits++;
    return bits;
}

uint32_t channel_most_depth(const struct channel_view *view)
{
    uint32_t most = (UINT32_C(1) << view->cell_bits) - SPARE_CELLS;
    return most < LIMIT_CHANNEL_DEPTH ? most : LIMIT_CHANNEL_DEPTH;
}

size_t channel_size(uint32_t cell_bits, bool is_broadcast)
{
    size_t ring_size = sizeof(struct ring_header) + (sizeof(uint64_t) << cell_bits);
    return sizeof(struct channel_header) + (is_broadcast ? LIMIT_SUBSCRIBERS : 1) * ring_size;
}

/* The first lap's is set, so that a new ring reads as empty. */
static uint64_t lap_of(const struct channel_view *view, uint64_t position)
{
    return ~position >> view->cell_bits << 63;
}

static bool is_written(const struct channel_view *view, uint64_t position, uint64_t cell)
{
    return (cell & LAP_BIT) == lap_of(view, position);
}

static bool is_past_limit(struct channel_view *view, uint32_t ring, uint64_t tail, uint32_t limit)
{
    if ((int64_t)(tail - load_relaxed(&view->heads[ring])) < (int64_t)limit)
        return false;
    uint64_t head = atomic_load(&channel_ring(view, ring)->head);
    store_relaxed(&view->heads[ring], head);
    return (int64_t)(tail - head) >= (int64_t)limit;
}

static uint32_t depth_of(const struct channel_view *view, const struct ring_header *header)
{
    uint32_t depth = load_relaxed(&header->depth), most = channel_most_depth(view);
    return depth && depth < most ? depth : most;
}

bool ring_is_full(struct channel_view *view, uint32_t ring)
{
    const struct ring_header *header = channel_ring(view, ring);
    return is_past_limit(view, ring, atomic_load(&header->tail), depth_of(view, header));
}

uint32_t ring_room(struct channel_view *view, uint32_t ring, uint32_t enough)
{
    const struct ring_header *header = channel_ring(view, ring);
    uint64_t tail = atomic_load(&header->tail);
    uint32_t depth = depth_of(view, header);
    if (!enough || !is_past_limit(view, ring, tail + enough - 1, depth))
        return enough;
    int64_t room = (int64_t)(depth - (tail - load_relaxed(&view->heads[ring])));
    return room > 0 && room <= enough ? (uint32_t)room : 0;
}

bool ring_publish(struct channel_view *view, uint32_t ring, struct record *record, uint64_t handle,
                  bool beyond_depth)
{
    struct ring_header *header = channel_ring(view, ring);
    uint32_t limit = beyond_depth ? UINT32_C(1) << view->cell_bits : depth_of(view, header);
    uint32_t length = (uint32_t)load_relaxed(&record->parcel);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t tail = atomic_load(&header->tail);
        uint32_t at = ring_cell_index(view, tail);
        if (is_past_limit(view, ring, tail, limit))
            return false;
        uint64_t cell = atomic_load(&header->cells[at]);
        /* While the tail stands, the cell is of its lap or the one before. */
        if (atomic_load(&header->tail) != tail)
            continue;
        bool is_ours = !is_written(view, tail, cell);
        if (is_ours) {
            store_relaxed(&record->parcel, (uint64_t)route_make(view->id, ring, at) << 32 | length);
            is_ours = atomic_compare_exchange_strong(&header->cells[at], &cell,
                                                     (handle & ~LAP_BIT) | lap_of(view, tail));
        }
        atomic_compare_exchange_strong(&header->tail, &tail, tail + 1);
        if (is_ours)
            return true;
    }
    return false;
}

bool ring_peek(const struct channel_view *view, uint32_t ring, uint32_t ahead, uint64_t *position,
               uint64_t *cell)
{
    const struct ring_header *header = channel_ring(view, ring);
    for (int tries = 0; tries < SWAP_TRIES; tries++) {
        uint64_t head = atomic_load(&header->head);
        *position = head + ahead;
        *cell = atomic_load(&header->cells[ring_cell_index(view, *position)]);
        /* While the head stands, the cell is of its lap or the one before. */
        if (atomic_load(&header->head) == head)
            return is_written(view, *position, *cell);
    }
    return false;
}

void ring_pass(const struct channel_view *view, uint32_t ring, uint64_t position, uint32_t count)
{
    uint64_t end = position + count;
    for (int tries = 0; tries < SWAP_TRIES && (int64_t)(end - position) > 0; tries++)
        if (atomic_compare_exchange_strong(&channel_ring(view, ring)->head, &position, end))
            return;
}

uint32_t ring_length(const struct channel_view *view, uint32_t ring)
{
    const struct ring_header *header = channel_ring(view, ring);
    uint64_t tail = atomic_load(&header->tail);
    int64_t length = (int64_t)(tail - atomic_load(&header->head));
    return length > 0 && length <= INT64_C(1) << view->cell_bits ? (uint32_t)length : 0;
}

bool channel_has(const struct channel_view *view, uint32_t route, uint64_t handle)
{
    uint32_t ring = (route >> RING_CELL_BITS) % LIMIT_SUBSCRIBERS;
    if (route_channel(route) != view->id || !(channel_open_rings(view) >> ring & 1))
        return false;
    const struct ring_header *header = channel_ring(view, ring);
    uint64_t head = atomic_load(&header->head);
    uint64_t position = head + ring_cell_index(view, route - head);
    uint64_t cell = atomic_load(&header->cells[ring_cell_index(view, position)]);
    return cell_names(cell, handle) && is_written(view, position, cell);
}
