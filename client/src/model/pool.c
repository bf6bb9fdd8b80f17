#include "client/src/model/pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include "client/src/base/tsan.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/reference.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* After a growth, one system call makes up to this many slots accessible. */
#define REACH_AHEAD 1024

void pool_begin_exchange(poold_pool *pool, struct exchange *exchange, const char *method)
{
    exchange_begin(exchange, &pool->client->connection, method);
    put_uint(&exchange->request, "pool", pool->id);
}

static void reach(poold_pool *pool, uint32_t end)
{
    uint32_t from = pool->payload.reached;
    payload_reach(&pool->payload, end);
    if (pool->is_direct && from < end)
        mapping_lock(&pool->ledger.records[from], (end - from) * sizeof(struct record));
}

/* An eviction calls this, so it must not evict. */
static uint32_t next_absent(const poold_pool *pool, uint32_t index, uint32_t limit)
{
    while (pool->is_direct && index < limit && index < pool->payload.slots &&
           word_state(ledger_raw_word(&pool->ledger, index)) != SLOT_ABSENT)
        index++;
    return index;
}

void pool_reach_slot(poold_pool *pool, uint32_t index)
{
    if (index >= pool->payload.reached && index < pool->payload.slots)
        reach(pool, next_absent(pool, index + 1, index + REACH_AHEAD));
}

void pool_reach_committed(poold_pool *pool)
{
    uint32_t from = pool->payload.reached, end = next_absent(pool, from, UINT32_MAX);
    if (end > from)
        reach(pool, end);
}

/* An inlined release leaves a hint, so it takes no slot until this has set its limit. */
void pool_allow_writing(poold_pool *pool)
{
    if (__atomic_load_n(&pool->fast.index_limit, __ATOMIC_ACQUIRE) || pool->is_read_only)
        return;
    payload_write_all(&pool->payload);
    /* Release: pairs with the load above, after which the caller writes. */
    __atomic_store_n(&pool->fast.index_limit, pool->ledger.index_limit, __ATOMIC_RELEASE);
}

void pool_report_use(poold_pool *pool)
{
    struct exchange close;
    if (pool->opens || pool->is_retired)
        return;
    pool_begin_exchange(pool, &close, "close");
    put_text(&close.request, "retain_for", pool->source_uses ? "acquiring" : "receiving");
    put_bool(&close.request, "dry_run", true); /* for a daemon that does not know that key */
    client_post(pool->client, &close);
}

static void populate_bytes(void *start, const void *end, int advice)
{
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)start - before, before + (size_t)((const char *)end - (char *)start), advice);
}

/* A trim may be taking these slots meanwhile. The daemon frees what this commits again. */
static void populate(poold_pool *pool, uint32_t from, uint32_t to)
{
    const struct ledger *ledger = &pool->ledger;
    to = to < pool->payload.slots ? to : pool->payload.slots;
    if (from >= to)
        return;
    pool_reach_slot(pool, to - 1);
    bool only_reads = pool->is_read_only || pool->payload.use == PAYLOAD_READ;
    populate_bytes(ledger_slot_data(ledger, from), ledger_slot_data(ledger, to),
                   only_reads ? MADV_POPULATE_READ : MADV_POPULATE_WRITE);
    if (pool->is_direct)
        populate_bytes(&ledger->records[from], &ledger->records[to], MADV_POPULATE_WRITE);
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

bool pool_make_writable(poold_pool *pool, uint32_t index)
{
    if (index >= pool->payload.writable) {
        pool_reach_slot(pool, index);
        payload_write_slot(&pool->payload, index);
    }
    prefault_slot(pool, index);
    if (!pool->is_direct)
        atomic_raise(&pool->touched, index + 1);
    asan_enter_slot(pool->asan, index);
    return !pool->is_read_only;
}

void pool_enter_slot(poold_pool *pool, uint32_t index)
{
    tsan_take();
    pool_allow_writing(pool);
    pool_make_writable(pool, index);
}

/* This runs under the payload's lock, which an eviction may need. It is asked only of a client that
 * cannot write every slot, and such a client has none in a cache or a circuit. */
static bool owns_slot(const void *context, uint32_t index)
{
    const poold_pool *pool = context;
    if (!pool->is_direct)
        return atomic_load(&pool->held[index]) != 0;
    uint64_t word = ledger_raw_word(&pool->ledger, index);
    return word_state(word) != SLOT_CACHED && word_owner(word) == pool->client->owner;
}

void pool_enter_reference(poold_pool *pool, poold_handle handle, uint32_t index)
{
    tsan_take();
    if (index >= pool->payload.writable) {
        pool_reach_slot(pool, index);
        payload_read_slot(&pool->payload, index, owns_slot, pool);
    }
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
