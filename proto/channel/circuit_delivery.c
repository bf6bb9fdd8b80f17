#include "proto/channel/circuit_delivery.h"

struct circuit_ring channel_ring_for_circuit(const struct channel_view *view)
{
    const struct ring_header *ring = channel_ring(view, 0);
    return (struct circuit_ring){route_make(view->id, 0, 0), ring_cell_index(view, UINT32_MAX),
                                 atomic_load(&ring->tail), atomic_load(&ring->skipped)};
}

bool channel_ring_is_still(const struct channel_view *view, const struct circuit_ring *ring)
{
    const struct ring_header *header = channel_ring(view, 0);
    uint64_t cell = atomic_load(&header->cells[ring_cell_index(view, ring->tail)]);
    return !cell_is_written(view, ring->tail, cell) && atomic_load(&header->tail) == ring->tail;
}

/* What was read before this is of the epoch if it returns true. */
static bool is_undelivered(const struct circuit *circuit, uint64_t name)
{
    uint64_t gate = atomic_load(&circuit->gate.word);
    return gate_epoch(gate) == circuit_name_epoch(name) &&
           gate & GATE_UNDELIVERED(circuit_name_way(name));
}

static void deliver(const struct channel_view *view, struct circuit *circuit, uint64_t name,
                    uint64_t generation_unit)
{
    const struct circuit_way *way = &circuit->ways[circuit_name_way(name)];
    struct ring_header *ring = channel_ring(view, 0);
    struct circuit_counts counts = circuit_verdict(circuit, circuit_name_way(name));
    uint64_t tail = atomic_load(&way->ring_tail), skipped = atomic_load(&way->ring_skipped);
    uint32_t queued = counts.sent - counts.received;
    uint64_t now = atomic_load(&ring->tail), head = atomic_load(&ring->head);
    if (!is_undelivered(circuit, name))
        return;
    /* A damaged circuit must not overwrite what the ring has of other pools. */
    if (now - tail > queued || (int64_t)(tail + queued - head) > INT64_C(1) << view->cell_bits)
        queued = 0;
    atomic_compare_exchange_strong(&ring->skipped, &skipped, skipped + counts.received);
    for (uint32_t i = 0; i < queued; i++) {
        _Atomic uint64_t *cell = &ring->cells[ring_cell_index(view, tail + i)];
        uint64_t seen = atomic_load(cell);
        uint64_t handle =
            atomic_load(&way->entries[(counts.received + i) % CIRCUIT_ENTRIES].handle) -
            generation_unit;
        handle += circuit_name_pool(name) - (uint64_t)handle_pool(handle); /* it may be damaged */
        if (!is_undelivered(circuit, name))
            return;
        if (!cell_is_written(view, tail + i, seen))
            atomic_compare_exchange_strong(cell, &seen,
                                           (handle & ~LAP_BIT) | cell_lap(view, tail + i));
    }
    /* A daemon that starts may have moved the tail past one of the cells. */
    for (int tries = 0; tries < SWAP_TRIES && now - tail < queued; tries++)
        if (atomic_compare_exchange_strong(&ring->tail, &now, tail + queued))
            break;
    gate_clear(&circuit->gate, (uint64_t)circuit_name_epoch(name) << 32,
               GATE_UNDELIVERED(circuit_name_way(name)));
}

bool circuit_end(const struct channel_view *view, const struct ledger_context *context,
                 uint64_t name)
{
    uint32_t number = circuit_name_number(name);
    if (context && number < circuits_used(context->ledger) &&
        circuit_serves(&context->ledger->circuits[number].ways[circuit_name_way(name)], view)) {
        struct circuit *circuit = &context->ledger->circuits[number];
        if (is_undelivered(circuit, name) && !circuit_evict(context, number))
            return false;
        deliver(view, circuit, name, context->ledger->generation_unit);
    }
    atomic_compare_exchange_strong(&view->header->circuit, &name, 0);
    return true;
}
