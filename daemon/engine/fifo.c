#include "daemon/engine/fifo.h"

#include <stdlib.h>

static bool has_fifo_queue(const struct pool *pool)
{
    return pool->settings.brokered && pool->settings.fifo;
}

static bool fifo_enlarge(struct fifo_queue *fifo, uint32_t capacity)
{
    uint32_t *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t i = 0; i < fifo->count; i++)
        slots[i] = fifo->slots[(fifo->first + i) % fifo->capacity];
    free(fifo->slots);
    *fifo = (struct fifo_queue){slots, capacity, 0, fifo->count};
    return true;
}

/* The queue is only a hint: a slot that is missing from it is found by a search. */
void fifo_push(struct pool *pool, uint32_t index)
{
    struct fifo_queue *fifo = &pool->fifo;
    if (fifo->count == fifo->capacity &&
        (fifo->capacity > pool->extent.high || !fifo_enlarge(fifo, 2 * fifo->capacity + 16)))
        return;
    assert(fifo->count < fifo->capacity);
    fifo->slots[(fifo->first + fifo->count++) % fifo->capacity] = index;
}

static uint64_t take_oldest(const struct ledger_context *context)
{
    struct fifo_queue *fifo = &context_pool(context)->fifo;
    uint64_t handle = slot_take_unused(context);
    for (; !handle && fifo->count; fifo->count--, fifo->first = (fifo->first + 1) % fifo->capacity)
        handle = slot_take_at(context, fifo->slots[fifo->first]);
    if (!handle)
        handle = slot_take(context);
    return handle;
}

bool fifo_take_slots(const struct ledger_context *context, struct handle_array handles)
{
    if (!has_fifo_queue(context_pool(context)))
        return slots_take(context, handles);
    if (slots_count_free(context, (uint32_t)handles.count) < handles.count)
        return false;
    for (size_t i = 0; i < handles.count; i++) {
        *handle_at(handles, i) = take_oldest(context);
        if (!*handle_at(handles, i)) { /* a trim took the slot first */
            handles.count = i;
            slots_put_back(context, handles);
            return false;
        }
    }
    return true;
}

void fifo_on_freed(const struct ledger_context *context, uint32_t index)
{
    struct pool *pool = context_pool(context);
    if (has_fifo_queue(pool))
        fifo_push(pool, index);
}
