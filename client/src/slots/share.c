#include "client/src/slots/share.h"

#include "client/src/model/context.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/handoff.h"
#include "client/src/slots/release.h"
#include "client/src/slots/resolve.h"
#include "proto/ledger/share.h"
#include "proto/ledger/take_over.h"

static int copy_through_daemon(poold_client *client, poold_slot *slot, poold_handle *copy,
                               uint16_t site)
{
    struct slot_message message = message_of_slot(slot);
    struct exchange exchange;
    poold_slot both[2] = {0};
    size_t arrived = 0;
    exchange_begin(&exchange, &client->connection, "share");
    unsigned held_as = handoff_begin_brokered(client, &exchange.request, &message);
    put_bool(&exchange.request, "held", true);
    int error = handoff_run(client, &exchange, site);
    if (!error && !(error = arrival_brokered(client, &exchange, both, 2, &arrived))) {
        slot->handle = both[0].handle;
        *copy = both[1].handle;
    }
    misuse_report_damage(client, exchange.result, site);
    exchange_end(&exchange);
    if (!error && slot->handle == message.handle) /* it was a reference, and stays held */
        return 0;
    return handoff_finish_brokered(client, &message, held_as, site, error);
}

int slot_copy_reference(poold_client *client, poold_slot *slot, poold_handle *copy,
                        struct caller caller)
{
    uint16_t site = site_for_handle(client, slot->handle, caller);
    poold_pool *pool = handle_direct_pool(client, slot->handle);
    if (!pool)
        return copy_through_daemon(client, slot, copy, site);
    struct ledger_context context = pool_context(pool, site);
    struct slot_message message = message_of_slot(slot);
    int error = slot_share_keeping(&context, &message, &slot->handle, copy, 1);
    if (!error && slot->handle == message.handle)
        return 0;
    if (!error)
        pool_enter_reference(pool, slot->handle, handle_index(&pool->ledger, message.handle));
    return handoff_finish_direct(pool, &message, error);
}

static int take_over_through_daemon(poold_client *client, poold_slot *slot, uint16_t site)
{
    struct slot_message message = message_of_slot(slot);
    struct exchange exchange;
    poold_slot taken = {0};
    size_t arrived = 0;
    exchange_begin(&exchange, &client->connection, "take_over");
    unsigned held_as = handoff_begin_brokered(client, &exchange.request, &message);
    int error = handoff_run(client, &exchange, site);
    /* The reference is left first, or ASan would take the slot to be left with it. */
    error = handoff_finish_brokered(client, &message, held_as, site, error);
    if (!error && !(error = arrival_brokered(client, &exchange, &taken, 1, &arrived)))
        slot->handle = taken.handle;
    exchange_end(&exchange);
    return error;
}

static int take_over_directly(poold_pool *pool, poold_slot *slot, uint16_t site)
{
    struct ledger_context context = pool_context(pool, site);
    struct slot_message message = message_of_slot(slot);
    uint32_t index = 0;
    int error = take_over_begin(&context, slot->handle, &index);
    if (error == E_BUSY)
        return error_set(error, "the slot has other readers");
    if (error || (error = take_over_finish(&context, index, &message)))
        return release_if_revoked(pool->client, slot->handle, error_set_code(error));
    release_unhooked(pool->client, slot->handle, site);
    pool_make_writable(pool, index);
    arrival_count(pool, message.handle);
    slot->handle = message.handle;
    return 0;
}

int slot_take_over(poold_client *client, poold_slot *slot, struct caller caller)
{
    uint16_t site = site_for_handle(client, slot->handle, caller);
    poold_pool *pool = client->pools[handle_pool(slot->handle)];
    poold_slot own;
    if (!pool)
        return error_set(E_INVALID, "not a handle of an open pool");
    if (pool->is_read_only)
        return error_format(E_DENIED, "pool \"%s\" is open read-only", pool->name);
    if (!ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, slot->handle)))
        return handle_resolve(client, slot->handle, &own, NULL, 0, NULL);
    if (pool->is_direct)
        return take_over_directly(pool, slot, site);
    return take_over_through_daemon(client, slot, site);
}
