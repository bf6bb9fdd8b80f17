#include "client/src/model/pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include "proto/ledger/attributes.h"
#include "proto/ledger/reference.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

void pool_begin_exchange(poold_pool *pool, struct exchange *exchange, const char *method)
{
    exchange_begin(exchange, &pool->client->connection, method);
    put_uint(&exchange->request, "pool", pool->id);
}

static void populate_bytes(void *start, const void *end)
{
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)start - before, before + (size_t)((const char *)end - (char *)start),
            MADV_POPULATE_WRITE);
}

/* A trim may be taking these slots meanwhile. The daemon's sweep frees what this commits again. */
static void populate(poold_pool *pool, uint32_t from, uint32_t to)
{
    const struct ledger *ledger = &pool->ledger;
    if (from >= to || to > ledger->geometry.reserve)
        return;
    populate_bytes(ledger_slot_data(ledger, from), ledger_slot_data(ledger, to));
    if (pool->is_direct)
        populate_bytes(&ledger->records[from], &ledger->records[to]);
}

void pool_prefault(poold_pool *pool, uint64_t word)
{
    uint64_t before = load_relaxed(&pool->prefaulted);
    if (word != before && atomic_compare_exchange_strong(&pool->prefaulted, &before, word))
        populate(pool, before >> 32 == word >> 32 ? (uint32_t)before : 0, (uint32_t)word);
}

poold_slot pool_slot(const poold_pool *pool, poold_handle handle)
{
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = ledger_bytes_index(ledger, handle_index(ledger, handle));
    return (poold_slot){handle, ledger_slot_data(ledger, index == NO_SLOT ? 0 : index),
                        ledger->geometry.slot_size, 0};
}

static void prefault_slot(poold_pool *pool, uint32_t index)
{
    uint64_t prefaulted = load_relaxed(&pool->prefaulted);
    if (prefaulted && index >= (uint32_t)prefaulted) /* it is above a gap, or has just been added */
        populate(pool, index, index + 1);
}

void pool_enter_slot(poold_pool *pool, uint32_t index)
{
    prefault_slot(pool, index);
    if (!pool->is_direct)
        atomic_raise(&pool->touched, index + 1);
    asan_enter_slot(pool->asan, index);
}

void pool_enter_reference(poold_pool *pool, poold_handle handle, uint32_t index)
{
    prefault_slot(pool, index);
    if (!pool->is_direct)
        atomic_raise(&pool->touched_references, handle_index(&pool->ledger, handle) + 1);
    asan_enter_reference(pool->asan, handle, index);
}

unsigned pool_held_as(const poold_pool *pool, poold_handle handle)
{
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = handle_index(ledger, handle);
    if (!ledger_has_record(ledger, index))
        return 0;
    if (!pool->is_direct) {
        uint64_t entry = atomic_load(&pool->held[index]);
        return entry >> HANDLE_POOL_BITS == handle >> HANDLE_POOL_BITS ? handle_pool(entry) : 0;
    }
    if (pool_held_at(pool, index) != handle)
        return 0;
    if (ledger_is_reference(ledger, index))
        return HELD_REFERENCE;
    bool is_parent = slot_attributes(ledger, index, ledger_word(ledger, index)) & ATTRIBUTE_PARENT;
    return is_parent ? HELD_PARENT : HELD_SLOT;
}

poold_handle pool_held_at(const poold_pool *pool, uint32_t index)
{
    if (!pool->is_direct) {
        uint64_t entry = atomic_load(&pool->held[index]);
        return entry ? entry - handle_pool(entry) + pool->id : 0;
    }
    uint64_t word = ledger_word(&pool->ledger, index);
    bool is_ours = word_owner(word) == pool->client->owner && word_is_held(word) &&
                   word_state(word) != SLOT_PART;
    return is_ours ? handle_make(&pool->ledger, index, word) : 0;
}

uint32_t pool_next_used(const poold_pool *pool, uint32_t index)
{
    const struct ledger *ledger = &pool->ledger;
    if (index < (pool->is_direct ? ledger_frontier(ledger) : atomic_load(&pool->touched)))
        return index;
    index = index > ledger->first_reference ? index : ledger->first_reference;
    uint32_t end =
        pool->is_direct ? ledger_references_end(ledger) : atomic_load(&pool->touched_references);
    return index < end ? index : NO_SLOT;
}

poold_pool *pool_by_pointer(poold_client *client, const void *pointer)
{
    uintptr_t address = (uintptr_t)pointer;
    for (uint32_t i = 0, used = client->ranges_used; i < used; i++) {
        struct address_range *range = &client->ranges[i];
        /* A range's end is written last. It is read twice, since the entry may be being reused. */
        uintptr_t end = range->end;
        poold_pool *pool = range->pool;
        if (address < end && address >= range->start && range->end == end)
            return pool;
    }
    return NULL;
}

void pool_enter_granted(poold_pool *pool, const poold_slot *slot, unsigned held_as)
{
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = handle_index(ledger, slot->handle);
    if (ledger_is_reference(ledger, index)) {
        pool_enter_reference(pool, slot->handle, pool_index_of_bytes(pool, slot->data));
        held_as = HELD_REFERENCE;
    } else {
        pool_enter_slot(pool, index);
    }
    if (!pool->is_direct)
        atomic_store(&pool->held[index], held_as ? slot->handle - pool->id + held_as : 0);
}
