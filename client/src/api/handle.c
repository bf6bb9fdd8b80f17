/* Calls about a handle that the client holds, and calls that find a handle from a pointer. */
#include "client/src/model/context.h"
#include "client/src/slots/release.h"
#include "client/src/slots/resolve.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"

int poold_keep(poold_client *client, poold_handle handle)
{
    int error = client_check(client);
    if (error)
        return error;
    poold_pool *pool = handle_direct_pool(client, handle);
    if (pool) {
        struct ledger_context context = pool_context(pool, 0);
        error = error_set_code(slot_flag(&context, handle, FLAG_KEPT));
        return release_if_revoked(client, handle, error);
    }
    struct exchange exchange;
    handle_begin_exchange(client, handle, &exchange, "keep");
    return release_if_revoked(client, handle, exchange_finish(&exchange));
}

int poold_renew(poold_client *client, poold_handle handle, int ttl_ms)
{
    int error = client_check_args(client, ttl_ms >= 0, "ttl_ms is negative");
    if (error)
        return error;
    poold_pool *pool = handle_direct_pool(client, handle);
    if (pool) {
        struct ledger_context context = pool_context(pool, 0);
        error = slot_set_lifetime(&context, handle, ttl_ms);
        if (error == E_INVALID)
            return error_set(error, "not a handle, or a part's, or the pool has no ttl to renew");
        return release_if_revoked(client, handle, error_set_code(error));
    }
    struct exchange exchange;
    handle_begin_exchange(client, handle, &exchange, "renew");
    put_int(&exchange.request, "ttl_ms", ttl_ms);
    return release_if_revoked(client, handle, exchange_finish(&exchange));
}

int poold_resolve(poold_client *client, poold_handle handle, poold_slot *out)
{
    int error = client_check_args(client, out, "`out` is NULL");
    if (error)
        return error;
    return release_if_revoked(client, handle, handle_resolve(client, handle, out, NULL, 0, NULL));
}

int poold_parts(poold_client *client, poold_handle parent, poold_slot *out, size_t capacity,
                size_t *count)
{
    poold_slot slot;
    int error = client_check_args(client, count && (out || !capacity), "`out` or `count` is NULL");
    if (error)
        return error;
    *count = 0;
    return release_if_revoked(client, parent,
                              handle_resolve(client, parent, &slot, out, capacity, count));
}

int poold_index_of(poold_client *client, poold_handle handle, size_t *index)
{
    int error = client_check(client);
    if (error)
        return error;
    const poold_pool *pool = client->pools[handle_pool(handle)];
    if (!index || !pool || !ledger_has_record(&pool->ledger, handle_index(&pool->ledger, handle)))
        return error_set(E_INVALID, "not a handle of an open pool, or `index` is NULL");
    *index = handle_index(&pool->ledger, handle);
    if (!ledger_is_reference(&pool->ledger, (uint32_t)*index))
        return 0;
    poold_slot slot = {0};
    error = poold_resolve(client, handle, &slot);
    *index = error ? 0 : pool_index_of_bytes(pool, slot.data);
    return error;
}

int poold_is_shared(poold_client *client, poold_handle handle)
{
    int error = client_check(client);
    if (error)
        return error;
    const poold_pool *pool = client->pools[handle_pool(handle)];
    if (!pool)
        return error_set(E_INVALID, "not a handle of an open pool");
    uint32_t index = handle_index(&pool->ledger, handle);
    if (!ledger_is_reference(&pool->ledger, index))
        return 0;
    if (!ledger_has_record(&pool->ledger, index) || pool_held_at(pool, index) != handle)
        return error_set(E_INVALID, "not a handle that this client holds");
    return 1;
}

/* Finds the handle of the slot that has `pointer`, whoever holds it, and the offset in it. */
static int locate(poold_client *client, const void *pointer, poold_handle *handle,
                  size_t *into_slot)
{
    int error = client_check(client);
    if (error)
        return error;
    poold_pool *pool = pool_by_pointer(client, pointer);
    if (!pool)
        return error_set_code(E_NOT_POOLED);
    const struct ledger *ledger = &pool->ledger;
    size_t offset = (size_t)((const uint8_t *)pointer - ledger->data);
    size_t index = offset / ledger->geometry.stride;
    *into_slot = offset % ledger->geometry.stride;
    if (index >= pool->payload.slots || *into_slot >= ledger->geometry.slot_size)
        return error_set(E_INVALID, "the pointer is in a pool, but in none of its slots");
    *handle = pool->is_direct ? ledger_handle_at(ledger, (uint32_t)index, client->owner)
                              : pool_held_at(pool, (uint32_t)index);
    if (*handle)
        return 0;

    struct exchange exchange;
    pool_begin_exchange(pool, &exchange, "resolve");
    put_uint(&exchange.request, "offset", offset);
    error = exchange_run(&exchange);
    *handle = get_uint(exchange.result, "handle", 0, UINT64_MAX, 0);
    exchange_end(&exchange);
    return error;
}

int poold_handle_of(poold_client *client, const void *pointer, poold_handle *out)
{
    poold_handle handle = 0;
    poold_slot slot;
    if (!out)
        return error_set(E_INVALID, "`out` is NULL");
    int error = locate(client, pointer, &handle, &(size_t){0});
    if (!error)
        error = poold_resolve(client, handle, &slot);
    *out = error ? 0 : handle;
    return error;
}

int poold_release_pointer_at(poold_client *client, const void *data, poold_site *site)
{
    poold_handle handle = 0;
    size_t into_slot = 0;
    int error = locate(client, data, &handle, &into_slot);
    if (error)
        return error;
    if (into_slot)
        return error_set(E_INVALID, "the pointer is inside a slot, and not its start");
    return release(client, handle, NO_DELAY, CALLER(site));
}

static int find_pool(poold_client *client, poold_handle handle, poold_pool **out)
{
    int error = client_check(client);
    if (error)
        return error;
    if (!out || !(*out = client->pools[handle_pool(handle)]))
        return error_set(E_INVALID, "not a handle of an open pool, or `out` is NULL");
    return 0;
}

int poold_pool_of(poold_client *client, poold_handle handle, poold_pool **out)
{
    int error = find_pool(client, handle, out);
    if (!error && !(*out)->is_lent)
        (*out)->is_lent = true;
    return error;
}

int poold_pool_borrow(poold_client *client, poold_handle handle, poold_pool **out)
{
    int error = find_pool(client, handle, out);
    if (!error)
        retirement_pin(&(*out)->retirement);
    return error;
}

void poold_pool_return(poold_pool *pool)
{
    if (pool)
        retirement_unpin(&pool->retirement);
}
