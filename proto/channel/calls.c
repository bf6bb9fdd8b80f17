#include "proto/channel/calls.h"

#define COUNT_ONE ((uint64_t)LIMIT_CALLS * LIMIT_SUBSCRIBERS)

static struct call_entry *entry_at(const struct channel_view *view, uint32_t ring, uint32_t index)
{
    struct call_entry *table = (struct call_entry *)(void *)channel_ring(view, LIMIT_SUBSCRIBERS);
    return &table[ring * LIMIT_CALLS + index];
}

static struct call_entry *entry_of(const struct channel_view *view, uint64_t call)
{
    return entry_at(view, call_ring(call), call_index(call));
}

static bool change_status(const struct channel_view *view, uint64_t call, uint32_t from,
                          uint32_t to)
{
    uint64_t expected = call << CALL_STATUS_BITS | from;
    return atomic_compare_exchange_strong(&entry_of(view, call)->state, &expected,
                                          call << CALL_STATUS_BITS | to);
}

struct call_state call_at(const struct channel_view *view, uint32_t ring, uint32_t index)
{
    const struct call_entry *entry = entry_at(view, ring, index);
    uint64_t state = atomic_load(&entry->state);
    uint64_t count = (state >> CALL_STATUS_BITS) / COUNT_ONE;
    return (struct call_state){count * COUNT_ONE + (uint64_t)index * LIMIT_SUBSCRIBERS + ring,
                               state & ((1 << CALL_STATUS_BITS) - 1), atomic_load(&entry->request)};
}

uint32_t call_status(const struct channel_view *view, uint64_t call)
{
    struct call_state state = call_at(view, call_ring(call), call_index(call));
    return state.call == call ? state.status : CALL_FREE;
}

uint64_t call_begin(const struct channel_view *view, uint32_t ring, uint64_t request)
{
    for (uint32_t index = 0; index < LIMIT_CALLS; index++) {
        struct call_entry *entry = entry_at(view, ring, index);
        uint64_t seen = atomic_load(&entry->state);
        struct call_state last = call_at(view, ring, index);
        uint64_t call = (last.call + COUNT_ONE) & CALL_ID_MAX;
        if (last.status != CALL_FREE ||
            !atomic_compare_exchange_strong(&entry->state, &seen,
                                            call << CALL_STATUS_BITS | CALL_STARTING))
            continue;
        store_relaxed(&entry->request, request);
        /* Release: pairs with call_at(), so that the daemon judges the right request. */
        store_release(&entry->state, call << CALL_STATUS_BITS | CALL_WAITING);
        return call; /* never 0, since ring 0 is no caller's */
    }
    return 0;
}

void call_prefetch(const struct channel_view *view, uint64_t call)
{
    prefetch_to_write(entry_of(view, call));
}

void call_mark_taken(const struct channel_view *view, uint64_t call, uint16_t server)
{
    change_status(view, call, CALL_WAITING, server);
}

bool call_fail(const struct channel_view *view, uint64_t call, uint32_t status)
{
    if (!change_status(view, call, status, CALL_FAILED))
        return false;
    atomic_fetch_add(&channel_ring(view, call_ring(call))->failures, 1);
    return true;
}

bool call_end(const struct channel_view *view, uint64_t call)
{
    uint32_t status = CALL_FREE;
    for (int tries = 0; tries < SWAP_TRIES && (status = call_status(view, call)); tries++)
        if (change_status(view, call, status, CALL_FREE))
            return true;
    return false;
}

void calls_end_all(const struct channel_view *view, uint32_t ring)
{
    for (uint32_t index = 0; index < LIMIT_CALLS; index++) {
        struct call_state state = call_at(view, ring, index);
        if (state.status != CALL_FREE)
            atomic_store(&entry_at(view, ring, index)->state, state.call << CALL_STATUS_BITS);
    }
}

uint64_t call_find_failed(const struct channel_view *view, uint32_t ring)
{
    for (uint32_t index = 0; index < LIMIT_CALLS; index++) {
        struct call_state state = call_at(view, ring, index);
        if (state.status == CALL_FAILED)
            return state.call;
    }
    return 0;
}
