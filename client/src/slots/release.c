#include "client/src/slots/release.h"

#include "client/src/base/error.h"
#include "client/src/connection/exchange.h"
#include "client/src/model/asan.h"
#include "client/src/model/context.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/resolve.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/release.h"

/* HELD_* if this client holds the handle, as far as it can tell; or 0. */
static unsigned held_as(const poold_pool *pool, poold_handle handle)
{
    if (!pool->is_direct)
        return pool_held_as(pool, handle);
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = handle_index(ledger, handle);
    if (!ledger_has_record(ledger, index) || pool_held_at(pool, index) != handle)
        return 0;
    if (ledger_is_reference(ledger, index))
        return HELD_REFERENCE;
    return slot_attributes(ledger, index, ledger_word(ledger, index)) & ATTRIBUTE_PARENT
               ? HELD_PARENT
               : HELD_SLOT;
}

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

static void leave_bytes(poold_pool *pool, poold_handle handle, unsigned kind, bool runs_hooks)
{
    poold_client *client = pool->client;
    poold_slot slots[1 + LIMIT_PARTS];
    size_t parts = 0;
    slots[0] = pool_slot(pool, handle);
    bool is_live = !is_revoked(pool, handle);
    /* Only the daemon knows a parent's parts, and whether a brokered slot has been revoked. */
    if (is_live && (kind == HELD_PARENT ? client->has_hooks || asan_is_present()
                                        : runs_hooks && pool->hooks.release))
        is_live = handle_resolve(client, handle, slots, slots + 1, LIMIT_PARTS, &parts) == 0;
    if (runs_hooks && is_live)
        release_run_hooks(client, slots, 1 + parts);
    for (size_t i = 0; i <= parts; i++) {
        poold_pool *its = client->pools[handle_pool(slots[i].handle)];
        pool_leave_slot(its, handle_index(&its->ledger, slots[i].handle));
    }
}

unsigned release_prepare(poold_pool *pool, poold_handle handle, bool runs_hooks)
{
    unsigned kind = held_as(pool, handle);
    if (kind && kind != HELD_REFERENCE) /* a reference's bytes go only once it has gone */
        leave_bytes(pool, handle, kind, runs_hooks);
    uint64_t entry = handle - pool->id + kind;
    if (kind && !pool->is_direct)
        atomic_compare_exchange_strong(&pool->held[handle_index(&pool->ledger, handle)], &entry, 0);
    return kind;
}

void release_prepare_final(poold_pool *pool, poold_handle handle, bool runs_hooks)
{
    release_prepare(pool, handle, runs_hooks);
    asan_leave_reference(pool->asan, handle);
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
        if (pool)
            release_prepare_final(pool, slots[i].handle, options.runs_hooks);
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
    int error = exchange_run(&exchange, 0);
    if (!error)
        misuse_report_damage(client, exchange.result, options.site);
    else
        misuse_report_refusals(client, &exchange, options.site);
    exchange_end(&exchange);
    return error;
}

static int release_directly(poold_pool *pool, poold_handle handle, struct release_options options)
{
    struct ledger_context context = pool_context(pool, options.site);
    if (options.runs_hooks && pool->hooks.release && held_as(pool, handle) == HELD_SLOT &&
        !is_revoked(pool, handle)) {
        poold_slot slot = pool_slot(pool, handle);
        release_run_hooks(pool->client, &slot, 1);
    }
    asan_leave_reference(pool->asan, handle);
    if (!(load_relaxed(&pool->ledger.header->features) & FEATURE_QUOTA) ||
        ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, handle)))
        return slot_release(&context, handle, options.delay_ms);
    /* Across both, or a recount in between would have this slot taken off twice. */
    pthread_mutex_lock(&pool->quota_lock);
    int error = slot_release(&context, handle, options.delay_ms);
    quota_release(&pool->quota, error);
    pthread_mutex_unlock(&pool->quota_lock);
    return error;
}

int release_with(poold_client *client, poold_handle handle, struct release_options options)
{
    poold_pool *pool = client->pools[handle_pool(handle)];
    int error = pool && pool->is_direct ? release_directly(pool, handle, options) : ASK_DAEMON;
    if (error == E_INVALID)
        return error_set(error, "not a handle, or that of a part, which goes only with its parent");
    if (error != ASK_DAEMON)
        return error_set_code(error);
    error = release_through_daemon(client, &(poold_slot){.handle = handle}, 1, options);
    return handle_pool(handle) || error == E_INVALID ? error : error_set_code(E_INVALID);
}

int release(poold_client *client, poold_handle handle, int delay_ms, struct caller caller)
{
    int error = client_check(client);
    if (error)
        return error;
    return release_with(client, handle,
                        (struct release_options){site_for_handle(client, handle, caller), delay_ms,
                                                 .runs_hooks = true});
}

int release_unhooked(poold_client *client, poold_handle handle, uint16_t site)
{
    return release_with(client, handle,
                        (struct release_options){.site = site, .delay_ms = NO_DELAY});
}

int release_destroyed(poold_client *client, const poold_slot *slots, size_t count)
{
    return release_through_daemon(client, slots, count,
                                  (struct release_options){.destroyed = true});
}

int release_brokered_run(poold_client *client, const poold_slot *slots, size_t count,
                         struct caller caller, size_t *done)
{
    for (*done = 1; *done < count && *done < LIMIT_RELEASE_BATCH; ++*done) {
        const poold_pool *pool = client->pools[handle_pool(slots[*done].handle)];
        if (pool && pool->is_direct)
            break;
    }
    uint16_t site = site_for_handle(client, slots[0].handle, caller);
    return release_through_daemon(client, slots, *done,
                                  (struct release_options){.site = site, .runs_hooks = true});
}

int release_if_revoked(poold_client *client, poold_handle handle, int error)
{
    if (error != E_REVOKED)
        return error;
    release_unhooked(client, handle, 0); /* the program is about to be told, so the slot can go */
    return error_set_code(error);
}
