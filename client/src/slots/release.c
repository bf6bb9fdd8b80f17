#include "client/src/slots/release.h"

#include "client/src/model/context.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/resolve.h"
#include "proto/ledger/release.h"

static bool is_revoked(const poold_pool *pool, poold_handle handle)
{
    const struct ledger *ledger = &pool->ledger;
    return pool->is_direct &&
           word_state(ledger_word(ledger, handle_index(ledger, handle))) == SLOT_REVOKED;
}

void release_run_hooks(poold_client *client, const poold_slot *slots, size_t count)
{
    while (count-- > 0) {
        const poold_hooks *hooks = &client->pools[handle_pool(slots[count].handle)]->hooks;
        if (hooks->release)
            hooks->release(&slots[count], hooks->context);
    }
}

/* Runs the release hooks of a slot and its parts, and tells ASan that they are inaccessible. */
static void leave_bytes(poold_pool *pool, poold_handle handle, unsigned kind, bool runs_hooks)
{
    poold_client *client = pool->client;
    poold_slot slots[1 + LIMIT_PARTS];
    size_t parts = 0;
    slots[0] = pool_slot(pool, handle);
    bool is_live = !is_revoked(pool, handle);
    bool must_ask = runs_hooks && pool->hooks.release;
    if (kind == HELD_PARENT)
        must_ask = client->has_hooks || asan_is_present();
    /* Only the daemon knows a parent's parts, and whether a brokered slot has been revoked. */
    if (is_live && must_ask)
        is_live = handle_resolve(client, handle, slots, slots + 1, LIMIT_PARTS, &parts) == 0;
    if (runs_hooks && is_live)
        release_run_hooks(client, slots, 1 + parts);
    for (size_t i = 0; i <= parts; i++) {
        poold_pool *its = client->pools[handle_pool(slots[i].handle)];
        asan_leave_slot(its->asan, handle_index(&its->ledger, slots[i].handle));
    }
}

unsigned release_prepare(poold_pool *pool, poold_handle handle, bool runs_hooks)
{
    unsigned kind = pool_held_as(pool, handle);
    /* A reference's bytes are closed to ASan only after the daemon has released it. */
    if (kind && kind != HELD_REFERENCE)
        leave_bytes(pool, handle, kind, runs_hooks);
    uint64_t entry = handle - pool->id + kind;
    if (kind && !pool->is_direct)
        atomic_compare_exchange_strong(&pool->held[handle_index(&pool->ledger, handle)], &entry, 0);
    return kind;
}

int release_through_daemon(poold_client *client, const poold_slot *slots, size_t count,
                           struct release_options options)
{
    struct exchange exchange;
    exchange_begin(&exchange, &client->connection, "release");
    exchange.must_arrive = true;
    if (count > 1)
        put_array(&exchange.request, "handles");
    for (size_t i = 0; i < count; i++) {
        poold_pool *pool = client->pools[handle_pool(slots[i].handle)];
        if (pool) {
            release_prepare(pool, slots[i].handle, options.runs_hooks);
            asan_leave_reference(pool->asan, slots[i].handle);
        }
        put_uint(&exchange.request, count > 1 ? NULL : "handle", slots[i].handle);
    }
    if (count > 1)
        put_end(&exchange.request);
    if (options.delay_ms > 0)
        put_int(&exchange.request, "delay_ms", options.delay_ms);
    if (options.destroyed)
        put_bool(&exchange.request, "destroyed", true);
    if (options.leaked)
        put_bool(&exchange.request, "leaked", true);
    put_site(&exchange.request, client, options.site);
    int error = exchange_run(&exchange);
    if (!error)
        misuse_report_damage(client, exchange.result, options.site);
    else
        misuse_report_refusals(client, exchange_error(&exchange), options.site);
    exchange_end(&exchange);
    return error;
}

static int release_directly(poold_pool *pool, poold_handle handle, struct release_options options)
{
    struct ledger_context context = pool_context(pool, options.site);
    if (options.runs_hooks && pool->hooks.release && pool_held_as(pool, handle) == HELD_SLOT &&
        !is_revoked(pool, handle)) {
        poold_slot slot = pool_slot(pool, handle);
        release_run_hooks(pool->client, &slot, 1);
    }
    asan_leave_reference(pool->asan, handle);
    if (!pool_quota_counts(pool, handle))
        return slot_release(&context, handle, options.delay_ms);
    /* The lock covers both steps, or a recount between them would subtract this slot twice. */
    pthread_mutex_lock(&pool->quota_lock);
    int error = slot_release(&context, handle, options.delay_ms);
    quota_release(&pool->quota, error);
    pthread_mutex_unlock(&pool->quota_lock);
    return error;
}

int release_with(poold_client *client, poold_handle handle, struct release_options options)
{
    poold_pool *pool = handle_direct_pool(client, handle);
    int error = ASK_DAEMON;
    if (pool)
        error = release_directly(pool, handle, options);
    if (error == E_INVALID)
        return error_set(error, "not a handle, or that of a part, which goes only with its parent");
    if (error != ASK_DAEMON)
        return error_set_code(error);
    error = release_through_daemon(client, &(poold_slot){.handle = handle}, 1, options);
    if (!handle_pool(handle) && error != E_INVALID)
        return error_set_code(E_INVALID);
    return error;
}

int release(poold_client *client, poold_handle handle, int delay_ms, struct caller caller)
{
    int error = client_check(client);
    if (error)
        return error;
    struct release_options options = {site_for_handle(client, handle, caller), delay_ms,
                                      .runs_hooks = true};
    return release_with(client, handle, options);
}

int release_unhooked(poold_client *client, poold_handle handle, uint16_t site)
{
    return release_with(client, handle, (struct release_options){site, .delay_ms = NO_DELAY});
}

int release_if_revoked(poold_client *client, poold_handle handle, int error)
{
    if (error != E_REVOKED)
        return error;
    release_unhooked(client, handle, 0);
    return error_set_code(error);
}
