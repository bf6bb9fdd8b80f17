/* The releases that have no fast path: of a leaked slot, after a delay, and of everything. */
#include "client/src/slots/release.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/brokered.h"
#include "proto/ledger/release.h"

int poold_release_leaked(poold_client *client, poold_handle handle)
{
    poold_slot slot = {.handle = handle};
    int error = client_check(client);
    if (error)
        return error;
    error = release_through_daemon(client, &slot, 1,
                                   (struct release_options){.runs_hooks = true, .leaked = true});
    /* If the daemon is gone for good, free the slot in the ledger, for the pool's other clients. */
    bool is_lost =
        error == E_RESTARTED || (error == E_DISCONNECTED && !client->connection.is_resumable);
    if (is_lost && handle_direct_pool(client, handle))
        return release_unhooked(client, handle, 0);
    return error;
}

int poold_release_after_at(poold_client *client, poold_handle handle, int delay_ms,
                           poold_site *site)
{
    if (delay_ms < 0)
        return error_set(E_INVALID, "delay_ms is negative");
    return release(client, handle, delay_ms, CALLER(site));
}

static int release_pool(poold_pool *pool, struct caller caller, size_t *released)
{
    if (pool->pending_acquires) /* its slots may be this client's already */
        return error_format(E_BUSY, "an acquire is pending on pool \"%s\"", pool->name);
    uint16_t site = site_for_client(pool->client, caller, pool->is_strict);
    struct release_options options = {site, NO_DELAY, .runs_hooks = true};
    for (uint32_t index = 0; (index = pool_next_used(pool, index)) != NO_SLOT; index++) {
        poold_handle handle = pool_held_at(pool, index);
        if (handle && !pool->is_direct) {
            release_prepare(pool, handle, true);
            asan_leave_reference(pool->asan, handle);
        } else if (handle) {
            int error = release_with(pool->client, handle, options);
            if (error && error != E_REVOKED) /* a revoked slot goes back too, but is not counted */
                return error;
            *released += !error;
        }
    }
    if (pool->is_direct)
        return 0;

    struct exchange exchange;
    pool_begin_exchange(pool, &exchange, "release_all");
    exchange.must_arrive = true;
    put_site(&exchange.request, pool->client, site);
    int error = exchange_run(&exchange);
    *released += get_uint(exchange.result, "released", 0, LIMIT_SLOTS, 0);
    misuse_report_damage(pool->client, exchange.result, site);
    exchange_end(&exchange);
    return error;
}

int poold_release_all_at(poold_client *client, poold_pool *pool, size_t *count, poold_site *site)
{
    size_t released = 0;
    int error = client_check(client);
    if (!error && pool && pool->client != client)
        error = error_set(E_INVALID, "the pool was opened by another client");
    if (!error)
        brokered_await_cancels(client);
    for (unsigned id = 1; id < POOL_IDS && !error; id++) {
        poold_pool *each = client->pools[id];
        if (!each || (pool && each != pool))
            continue;
        retirement_pin(&each->retirement);
        error = release_pool(each, CALLER(site), &released);
        retirement_unpin(&each->retirement);
        if (error == E_NOT_FOUND && each->is_retired)
            error = 0;
    }
    if (count)
        *count = released;
    return error;
}
