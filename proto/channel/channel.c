#include "proto/channel/channel.h"

uint32_t channel_cell_bits(uint32_t depth)
{
    uint32_t bits = 11;
    while (UINT32_C(1) << bits < depth + SPARE_CELLS)
        bits++;
    return bits;
}

size_t channel_size(const struct channel_view *view)
{
    size_t ring_size = sizeof(struct ring_header) + (sizeof(uint64_t) << view->cell_bits);
    if (view->mode == MODE_SERVICE)
        ring_size += LIMIT_CALLS * sizeof(struct call_entry);
    return sizeof(struct channel_header) +
           (view->has_all_rings ? LIMIT_SUBSCRIBERS : 1) * ring_size;
}

void channel_follow_undecided(struct channel_view *view, bool settles)
{
    uint32_t flags = channel_flags(view), decided = ~(uint32_t)(CHANNEL_UNDECIDED | CHANNEL_UNUSED);
    if (settles)
        flags = atomic_fetch_and(&view->header->flags, decided) & decided;
    if (flags & CHANNEL_CONVERTED && !view->is_daemons)
        view->mode = MODE_BROADCAST;
    if (!(flags & CHANNEL_UNDECIDED)) /* last, so that the mode is final for whoever sees this */
        view->is_undecided = false;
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
    return cell_names(cell, handle) && cell_is_written(view, position, cell);
}
