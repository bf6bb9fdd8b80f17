#include "client/src/slots/handoff.h"

#include "client/src/model/misuse.h"
#include "client/src/slots/release.h"
#include "client/src/slots/resolve.h"

void arrival_count(poold_pool *pool, poold_handle handle)
{
    if (!pool_quota_counts(pool, handle))
        return;
    pthread_mutex_lock(&pool->quota_lock);
    quota_receive(&pool->quota);
    pthread_mutex_unlock(&pool->quota_lock);
}

poold_slot arrival_direct(poold_pool *pool, struct slot_message message)
{
    poold_slot slot = slot_of_message(pool, message);
    if (ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, message.handle)))
        pool_enter_reference(pool, message.handle, pool_index_of_bytes(pool, slot.data));
    else
        pool_allow_writing(pool);
    arrival_count(pool, message.handle);
    return slot;
}

int handoff_finish_direct(poold_pool *pool, const struct slot_message *message, int error)
{
    switch (error) {
    case 0:
        if (pool_quota_counts(pool, message->handle)) {
            /* The slot left outside the lock, so the quota must recount rather than subtract. */
            pthread_mutex_lock(&pool->quota_lock);
            quota_release(&pool->quota, E_REVOKED);
            pthread_mutex_unlock(&pool->quota_lock);
        }
        asan_leave_reference(pool->asan, message->handle);
        return 0;
    case E_LIMIT:
        return error_set(E_INVALID, "the length is more than the slot has");
    case E_DENIED:
        return error_set(E_INVALID, "an assembly can be handed on, but not shared or broadcast");
    case E_EXHAUSTED:
        return error_set(error, "the pool has too few references left");
    case E_INVALID:
        return error_set(error, "not a handle, or that of a part, which goes only with its parent");
    default:
        return release_if_revoked(pool->client, message->handle, error_set_code(error));
    }
}

unsigned handoff_begin_brokered(poold_client *client, struct writer *request,
                                const struct slot_message *message)
{
    poold_pool *pool = client->pools[handle_pool(message->handle)];
    put_uint(request, "handle", message->handle);
    put_uint(request, "length", message->length);
    if (!message->reuses_tag)
        put_uint(request, "tag", message->tag);
    if (!pool)
        return 0;
    /* This cannot wait for the reply: the slot may come back to another thread before that. */
    return release_prepare(pool, message->handle, false);
}

/* Only ASan needs to know of the parts, and asking costs a request. */
static void enter_parts(poold_client *client, poold_handle parent)
{
    poold_slot slot, parts[LIMIT_PARTS];
    size_t count = 0;
    if (asan_is_present())
        handle_resolve(client, parent, &slot, parts, LIMIT_PARTS, &count);
    for (size_t i = 0; i < count; i++)
        pool_enter_granted(client->pools[handle_pool(parts[i].handle)], &parts[i], 0);
}

static void undo_handoff(poold_pool *pool, poold_handle handle, unsigned held_as)
{
    uint32_t index = handle_index(&pool->ledger, handle);
    if (held_as != HELD_REFERENCE)
        pool_enter_slot(pool, index);
    if (!pool->is_direct)
        atomic_store(&pool->held[index], handle - pool->id + held_as);
    if (held_as == HELD_PARENT)
        enter_parts(pool->client, handle);
}

int handoff_finish_brokered(poold_client *client, const struct slot_message *message,
                            unsigned held_as, uint16_t site, int error)
{
    poold_pool *pool = client->pools[handle_pool(message->handle)]; /* it may be gone by now */
    if (error == E_DOUBLE_RELEASE || error == E_STALE || error == E_NOT_OWNER)
        misuse_report(client, event_of_error(error), message->handle, site);
    else if (pool && error && held_as)
        undo_handoff(pool, message->handle, held_as);
    else if (pool && held_as == HELD_REFERENCE)
        asan_leave_reference(pool->asan, message->handle);
    return release_if_revoked(client, message->handle, error);
}

/* Leaves the last error as it is, unless a release fails. */
static void give_back(poold_client *client, msgpack_object_array slots)
{
    struct failure failure = {0};
    for (size_t i = 0; i < slots.size; i++) {
        struct reader slot = reader_of(&slots.ptr[i], "slot", &failure);
        release_unhooked(client, get_uint(slot, "handle", 1, UINT64_MAX, 0), 0);
    }
}

int arrival_brokered(poold_client *client, struct exchange *exchange, poold_slot *out,
                     size_t capacity, size_t *count)
{
    msgpack_object_array slots = get_array(exchange->result, "slots", capacity);
    *count = 0;
    if (reply_check_mapped(client, slots)) {
        give_back(client, slots);
        return E_SYSTEM;
    }
    for (; *count < slots.size; ++*count) {
        poold_slot *slot = &out[*count];
        poold_pool *pool = reply_read_slot(client, &slots.ptr[*count], slot);
        if (!pool)
            break;
        bool is_parent =
            get_bool(reader_of(&slots.ptr[*count], "slot", &exchange->failure), "parent");
        pool_enter_granted(pool, slot, is_parent ? HELD_PARENT : HELD_SLOT);
        arrival_count(pool, slot->handle);
        if (is_parent)
            enter_parts(client, slot->handle);
    }
    if (!*count)
        return error_set(E_PROTOCOL, "the daemon's reply has no slot of an open pool");
    return 0;
}

int handoff_run(poold_client *client, struct exchange *exchange, uint16_t site)
{
    put_site(&exchange->request, client, site);
    client_put_deadline(client, exchange);
    return exchange_run(exchange);
}
