/* Offering, claiming, sharing and joining. */
#include "client/src/model/call_site.h"
#include "client/src/model/context.h"
#include "client/src/model/misuse.h"
#include "client/src/model/open.h"
#include "client/src/slots/handoff.h"
#include "proto/ledger/keeper.h"
#include "proto/ledger/share.h"

/* A ticket of a pool that the daemon has lost would be no use to the new daemon's clients. */
static bool was_lost(const poold_pool *pool)
{
    return client_detect_restart(pool->client, &pool->ledger.header->tick, false);
}

static int offer(poold_client *client, struct slot_message message, poold_keeper keeper,
                 poold_handle *ticket, struct caller caller)
{
    int error = client_check_current(client);
    if (error)
        return error;
    if (!ticket)
        return error_set(E_INVALID, "`ticket` is NULL");
    uint16_t site = site_for_handle(client, message.handle, caller);
    poold_pool *pool = handle_direct_pool(client, message.handle);
    if (pool && was_lost(pool))
        return E_RESTARTED;
    if (pool) {
        struct ledger_context context = pool_context(pool, site);
        if ((error = slot_offer_tied(&context, &message, keeper, ticket)) != ASK_DAEMON)
            return handoff_finish_direct(pool, &message, error);
    }
    struct exchange exchange;
    exchange_begin(&exchange, &client->connection, "offer");
    unsigned held_as = handoff_begin_brokered(client, &exchange.request, &message);
    if (keeper)
        put_uint(&exchange.request, "keeper", keeper);
    error = handoff_run(client, &exchange, site);
    *ticket = get_uint(exchange.result, "ticket", 0, UINT64_MAX, 0);
    misuse_report_damage(client, exchange.result, site);
    exchange_end(&exchange);
    return handoff_finish_brokered(client, &message, held_as, site, error);
}

int poold_offer_at(poold_client *client, poold_handle handle, size_t length, poold_handle *ticket,
                   poold_site *site)
{
    return offer(client, (struct slot_message){handle, length, .reuses_tag = true}, NO_KEEPER,
                 ticket, CALLER(site));
}

int poold_offer_slot_at(poold_client *client, const poold_slot *slot, poold_handle *ticket,
                        poold_site *site)
{
    if (!slot)
        return error_set(E_INVALID, "the slot is NULL");
    return offer(client, message_of_slot(slot), NO_KEEPER, ticket, CALLER(site));
}

/* Keepers come only from the daemon, so one that cannot end tied tickets never has any. */
int poold_get_keeper(poold_client *client, int who, poold_keeper *out)
{
    static const char *const names[] = {"client", "process", "parent"};
    int error = client_check_args(client, out && who >= 0 && who <= POOLD_PARENT_PROCESS,
                                  "`who` is unknown, or `out` is NULL");
    if (error)
        return error;
    struct exchange exchange;
    exchange_begin(&exchange, &client->connection, "keeper");
    put_text(&exchange.request, "who", names[who]);
    error = exchange_run(&exchange);
    *out = get_uint(exchange.result, "keeper", 0, UINT64_MAX, NO_KEEPER);
    exchange_end(&exchange);
    return error;
}

int poold_offer_tied_at(poold_client *client, const poold_slot *slot, poold_keeper keeper,
                        poold_handle *ticket, poold_site *site)
{
    if (!slot)
        return error_set(E_INVALID, "the slot is NULL");
    if (!keeper_is_valid(keeper))
        return error_set(E_INVALID, "not a keeper that poold_get_keeper() gave");
    return offer(client, message_of_slot(slot), keeper, ticket, CALLER(site));
}

/* Runs and ends a request that brings one slot. Returns E_NOT_OPEN after opening a pool that the
 * slot needs, so that the caller tries again. */
static int take_through_daemon(poold_client *client, struct exchange *exchange, uint16_t site,
                               poold_slot *out)
{
    size_t count = 0;
    int error = handoff_run(client, exchange, site);
    if (!error)
        error = arrival_brokered(client, exchange, out, 1, &count);
    else if (error == E_NOT_OPEN && !(error = pool_retain_named(client, exchange, false)))
        error = E_NOT_OPEN;
    exchange_end(exchange);
    return error;
}

static int claim_once(poold_client *client, poold_handle ticket, bool withdraws, poold_slot *out,
                      struct caller caller)
{
    uint16_t site = site_for_handle(client, ticket, caller);
    poold_pool *pool = handle_direct_pool(client, ticket);
    if (pool) {
        struct ledger_context context = pool_context(pool, site);
        struct slot_message message;
        int error = slot_claim(&context, ticket, withdraws, &message);
        if (!error) {
            *out = arrival_direct(pool, message);
            return 0;
        }
        if (error == E_INVALID && client_detect_restart(client, &pool->ledger.header->tick, true))
            return E_RESTARTED; /* it may be a ticket of the new daemon's */
        if (error != ASK_DAEMON)
            return error_set(error, ticket_error_text(error));
    }
    struct exchange exchange;
    exchange_begin(&exchange, &client->connection, "claim");
    put_uint(&exchange.request, "ticket", ticket);
    put_bool(&exchange.request, "withdraw", withdraws);
    return take_through_daemon(client, &exchange, site, out);
}

static int claim(poold_client *client, poold_handle ticket, bool withdraws, poold_slot *out,
                 struct caller caller)
{
    int error = client_check_current(client);
    if (error)
        return error;
    if (!out)
        return error_set(E_INVALID, "`out` is NULL");
    error = E_NOT_OPEN;
    for (int pools = 0; error == E_NOT_OPEN && pools < LIMIT_PARTS + 2; pools++)
        error = claim_once(client, ticket, withdraws, out, caller);
    return error;
}

int poold_claim_at(poold_client *client, poold_handle ticket, poold_slot *out, poold_site *site)
{
    return claim(client, ticket, false, out, CALLER(site));
}

int poold_withdraw_at(poold_client *client, poold_handle ticket, poold_slot *out, poold_site *site)
{
    return claim(client, ticket, true, out, CALLER(site));
}

static int share_through_daemon(poold_client *client, poold_slot *slot, poold_handle *tickets,
                                size_t count, uint16_t site)
{
    struct slot_message message = message_of_slot(slot);
    struct exchange exchange;
    poold_slot own = {0};
    size_t arrived = 0;
    exchange_begin(&exchange, &client->connection, "share");
    unsigned held_as = handoff_begin_brokered(client, &exchange.request, &message);
    put_uint(&exchange.request, "count", count);
    int error = handoff_run(client, &exchange, site);
    if (!error && !(error = arrival_brokered(client, &exchange, &own, 1, &arrived)))
        slot->handle = own.handle;
    msgpack_object_array made = get_array(exchange.result, "tickets", count);
    for (size_t i = 0; i < made.size; i++)
        tickets[i] = as_handle(&made.ptr[i], "tickets", &exchange.failure);
    misuse_report_damage(client, exchange.result, site);
    exchange_end(&exchange);
    if (!error && slot->handle == message.handle) /* it was a reference, and stays held */
        return 0;
    return handoff_finish_brokered(client, &message, held_as, site, error);
}

int poold_share_at(poold_client *client, poold_slot *slot, poold_handle *tickets, size_t count,
                   poold_site *site)
{
    int error = client_check_current(client);
    if (error)
        return error;
    if (!slot || (count && !tickets))
        return error_set(E_INVALID, "the slot or `tickets` is NULL");
    if (count > LIMIT_SHARES)
        return error_set(E_LIMIT, "one call can share a slot with 1,024 readers");
    uint16_t id = site_for_handle(client, slot->handle, CALLER(site));
    poold_pool *pool = handle_direct_pool(client, slot->handle);
    if (pool && was_lost(pool))
        return E_RESTARTED;
    if (!pool)
        return share_through_daemon(client, slot, tickets, count, id);
    struct ledger_context context = pool_context(pool, id);
    struct slot_message message = message_of_slot(slot);
    error = slot_share_by_tickets(&context, &message, &slot->handle, tickets, count);
    if (!error && slot->handle == message.handle) /* it was a reference, and stays held */
        return 0;
    if (!error)
        pool_enter_reference(pool, slot->handle, handle_index(&pool->ledger, message.handle));
    return handoff_finish_direct(pool, &message, error);
}

static int join_once(poold_client *client, poold_handle shared, poold_slot *out,
                     struct caller caller)
{
    uint16_t site = site_for_handle(client, shared, caller);
    poold_pool *pool = handle_direct_pool(client, shared);
    if (!pool) {
        struct exchange exchange;
        exchange_begin(&exchange, &client->connection, "join");
        put_uint(&exchange.request, "handle", shared);
        return take_through_daemon(client, &exchange, site, out);
    }
    struct ledger_context context = pool_context(pool, site);
    struct slot_message message;
    int error = slot_join(&context, shared, &message);
    if (!error) {
        *out = arrival_direct(pool, message);
        return 0;
    }
    if (client_detect_restart(client, &pool->ledger.header->tick, true))
        return E_RESTARTED; /* it may be a slot of the new daemon's */
    return error_set(error,
                     error == E_STALE ? NOT_SHARED_TEXT : "the pool has too few references left");
}

int poold_join_at(poold_client *client, poold_handle shared, poold_slot *out, poold_site *site)
{
    int error = client_check_current(client);
    if (error)
        return error;
    if (!out)
        return error_set(E_INVALID, "`out` is NULL");
    error = join_once(client, shared, out, CALLER(site));
    return error == E_NOT_OPEN ? join_once(client, shared, out, CALLER(site)) : error;
}
