#include "client/src/slots/resolve.h"

#include "client/src/model/context.h"
#include "client/src/model/open.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"

void handle_begin_exchange(poold_client *client, poold_handle handle, struct exchange *exchange,
                           const char *method)
{
    exchange_begin(exchange, &client->connection, method);
    put_uint(&exchange->request, "handle", handle);
}

int reply_check_mapped(poold_client *client, msgpack_object_array slots)
{
    struct failure failure;
    failure.code = 0;
    for (size_t i = 0; i < slots.size; i++) {
        struct reader slot = reader_of(&slots.ptr[i], "slot", &failure);
        const poold_pool *pool =
            client->pools[handle_pool(get_uint(slot, "handle", 1, UINT64_MAX, 0))];
        if (pool && pool->payload.slots < pool->ledger.geometry.reserve &&
            get_uint(slot, "offset", 0, UINT64_MAX, 0) / pool->payload.stride >=
                pool->payload.slots)
            return error_format(E_SYSTEM,
                                "pool \"%s\" has grown past the %u slots that this process had the "
                                "address space to map, of a reserve of %u",
                                pool->name, pool->payload.slots, pool->ledger.geometry.reserve);
    }
    return 0;
}

poold_pool *reply_read_slot(poold_client *client, const msgpack_object *element, poold_slot *out)
{
    struct failure failure;
    failure.code = 0;
    struct reader slot = reader_of(element, "slot", &failure);
    poold_handle handle = get_uint(slot, "handle", 1, UINT64_MAX, 0);
    poold_pool *pool = client->pools[handle_pool(handle)];
    if (!pool && handle) /* another thread may be between opening it and mapping it */
        pool_retain(client, handle_pool(handle), false, &pool);
    if (!pool || !ledger_has_record(&pool->ledger, handle_index(&pool->ledger, handle)))
        return NULL;
    const struct geometry *geometry = &pool->ledger.geometry;
    size_t offset = get_uint(slot, "offset", 0, (pool->payload.slots - 1) * geometry->stride, 0);
    *out = (poold_slot){handle, pool->ledger.data + offset,
                        get_uint(slot, "size", 0, geometry->slot_size, geometry->slot_size),
                        get_uint(slot, "tag", 0, UINT64_MAX, 0)};
    uint32_t index = handle_index(&pool->ledger, handle);
    if (failure.code ||
        (ledger_is_reference(&pool->ledger, index) ? offset % geometry->stride != 0
                                                   : offset != index * geometry->stride))
        return NULL;
    pool_reach_slot(pool, pool_index_of_bytes(pool, out->data));
    if (!ledger_is_reference(&pool->ledger, index)) /* nothing else enters an arriving part */
        pool_allow_writing(pool);
    if (pool->hooks.create && get_bool(slot, "new"))
        out->tag = TAG_NEEDS_CREATE;
    return pool;
}

poold_slot slot_of_message(const poold_pool *pool, struct slot_message message)
{
    void *data = pool_slot(pool, message.handle).data;
    return (poold_slot){message.handle, data, message.length, message.tag};
}

static int resolve_through_daemon(poold_client *client, poold_handle handle, poold_slot *slot,
                                  poold_slot *parts, size_t capacity, size_t *count)
{
    struct exchange exchange;
    handle_begin_exchange(client, handle, &exchange, "resolve");
    int error = exchange_run(&exchange);
    msgpack_object_array slots = get_array(exchange.result, "slots", 1 + LIMIT_PARTS);
    if (!error)
        error = reply_check_mapped(client, slots);
    bool is_whole = !error && slots.size && reply_read_slot(client, &slots.ptr[0], slot);
    for (size_t i = 1; is_whole && i < slots.size && i <= capacity; i++)
        is_whole = reply_read_slot(client, &slots.ptr[i], &parts[i - 1]);
    if (!error && !is_whole)
        error = error_set(E_PROTOCOL, "the daemon's reply names a slot of no open pool");
    if (!error && count)
        *count = slots.size - 1;
    exchange_end(&exchange);
    return error;
}

int handle_resolve(poold_client *client, poold_handle handle, poold_slot *slot, poold_slot *parts,
                   size_t capacity, size_t *count)
{
    poold_pool *pool = handle_direct_pool(client, handle);
    if (!pool)
        return resolve_through_daemon(client, handle, slot, parts, capacity, count);
    struct ledger_context context = pool_context(pool, 0);
    uint64_t word = 0;
    int error = slot_verify(&context, handle, &word);
    if (error)
        return error_set_code(error);
    uint32_t index = handle_index(&pool->ledger, handle);
    if (count && slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT)
        return resolve_through_daemon(client, handle, slot, parts, capacity, count);
    *slot = slot_of_message(pool, slot_message(&pool->ledger, index, word));
    return 0;
}
