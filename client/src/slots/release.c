#include "client/src/slots/release.h"

#include "client/src/slots/acquire.h"
#include "client/src/slots/brokered.h"
#include "client/src/slots/resolve.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/classify.h"
#include "proto/ledger/release.h"

struct terms {
    uint16_t site;
    int delay_ms;
    bool runs_hooks;
    bool destroyed;
    bool leaked;
};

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
        hooks_release(client, slots, 1 + parts);
    for (size_t i = 0; i <= parts; i++) {
        poold_pool *its = client->pools[handle_pool(slots[i].handle)];
        pool_leave_slot(its, handle_index(&its->ledger, slots[i].handle));
    }
}

unsigned take_leave(poold_pool *pool, poold_handle handle, bool runs_hooks)
{
    unsigned kind = held_as(pool, handle);
    if (kind && kind != HELD_REFERENCE) /* a reference's bytes go only once it has gone */
        leave_bytes(pool, handle, kind, runs_hooks);
    uint64_t entry = handle - pool->id + kind;
    if (kind && !pool->is_direct)
        atomic_compare_exchange_strong(&pool->held[handle_index(&pool->ledger, handle)], &entry, 0);
    return kind;
}

static void take_leave_for_good(poold_pool *pool, poold_handle handle, bool runs_hooks)
{
    take_leave(pool, handle, runs_hooks);
    shadow_leave_reference(pool->shadow, handle);
}

static void notice_refusals(poold_client *client, const struct exchange *exchange, uint16_t site)
{
    struct failure ignored;
    ignored.code = 0;
    struct reader keys = exchange_error(exchange, &ignored);
    msgpack_object_array refused = get_array(keys, "refused", LIMIT_RELEASE_BATCH);
    brokered_notice_damage(client, keys, site);
    for (uint32_t i = 0; i < refused.size; i++) {
        char code[32] = "";
        struct reader refusal = reader_of(&refused.ptr[i], "refused", &ignored);
        get_text(refusal, "code", code, sizeof code);
        int error = error_from_code(code);
        if (error == E_DOUBLE_RELEASE || error == E_STALE || error == E_NOT_OWNER ||
            error == E_INVALID)
            client_notice_misuse(client, event_of_error(error),
                                 get_uint(refusal, "handle", 0, UINT64_MAX, 0), site);
    }
}

static int ask_daemon(poold_client *client, const poold_slot *slots, size_t count,
                      struct terms terms)
{
    struct exchange exchange;
    exchange_begin(&exchange, &client->link, "release");
    exchange.must_arrive = true;
    if (count > 1)
        put_array(&exchange.request, "handles");
    for (size_t i = 0; i < count; i++) {
        poold_pool *pool = client->pools[handle_pool(slots[i].handle)];
        if (pool)
            take_leave_for_good(pool, slots[i].handle, terms.runs_hooks);
        put_uint(&exchange.request, count > 1 ? NULL : "handle", slots[i].handle);
    }
    if (count > 1)
        put_end(&exchange.request);
    if (terms.delay_ms > 0)
        put_int(&exchange.request, "delay_ms", terms.delay_ms);
    if (terms.destroyed)
        put_bool(&exchange.request, "destroyed", true);
    if (terms.leaked)
        put_bool(&exchange.request, "leaked", true);
    put_site(&exchange.request, client, terms.site);
    int error = exchange_run(&exchange, 0);
    if (!error)
        brokered_notice_damage(client, exchange.result, terms.site);
    else
        notice_refusals(client, &exchange, terms.site);
    exchange_end(&exchange);
    return error;
}

static int release_directly(poold_pool *pool, poold_handle handle, struct terms terms)
{
    struct ledger_context context = pool_context(pool, terms.site);
    if (terms.runs_hooks && pool->hooks.release && held_as(pool, handle) == HELD_SLOT &&
        !is_revoked(pool, handle)) {
        poold_slot slot = pool_slot(pool, handle);
        hooks_release(pool->client, &slot, 1);
    }
    shadow_leave_reference(pool->shadow, handle);
    if (!(load_relaxed(&pool->ledger.header->features) & FEATURE_QUOTA) ||
        ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, handle)))
        return slot_release(&context, handle, terms.delay_ms);
    /* Across both, or a recount in between would have this slot taken off twice. */
    pthread_mutex_lock(&pool->quota_lock);
    int error = slot_release(&context, handle, terms.delay_ms);
    quota_release(&pool->quota, error);
    pthread_mutex_unlock(&pool->quota_lock);
    return error;
}

static int release_on(poold_client *client, poold_handle handle, struct terms terms)
{
    poold_pool *pool = client->pools[handle_pool(handle)];
    int error = pool && pool->is_direct ? release_directly(pool, handle, terms) : ASK_DAEMON;
    if (error == E_INVALID)
        return error_set(error, "not a handle, or that of a part, which goes only with its parent");
    if (error != ASK_DAEMON)
        return error_plain(error);
    error = ask_daemon(client, &(poold_slot){.handle = handle}, 1, terms);
    return handle_pool(handle) || error == E_INVALID ? error : error_plain(E_INVALID);
}

uint16_t site_for_handle(poold_client *client, poold_handle handle, struct origin origin)
{
    const poold_pool *pool = client->pools[handle_pool(handle)];
    return site_for_client(client, origin, pool && pool->is_strict);
}

int release(poold_client *client, poold_handle handle, int delay_ms, struct origin origin)
{
    int error = client_check(client);
    if (error)
        return error;
    return release_on(
        client, handle,
        (struct terms){site_for_handle(client, handle, origin), delay_ms, .runs_hooks = true});
}

int release_unhooked(poold_client *client, poold_handle handle, uint16_t site)
{
    return release_on(client, handle, (struct terms){.site = site, .delay_ms = NO_DELAY});
}

int release_destroyed(poold_client *client, const poold_slot *slots, size_t count)
{
    return ask_daemon(client, slots, count, (struct terms){.destroyed = true});
}

int release_brokered_run(poold_client *client, const poold_slot *slots, size_t count,
                         struct origin origin, size_t *done)
{
    for (*done = 1; *done < count && *done < LIMIT_RELEASE_BATCH; ++*done) {
        const poold_pool *pool = client->pools[handle_pool(slots[*done].handle)];
        if (pool && pool->is_direct)
            break;
    }
    uint16_t site = site_for_handle(client, slots[0].handle, origin);
    return ask_daemon(client, slots, *done, (struct terms){.site = site, .runs_hooks = true});
}

int poold_release_leaked(poold_client *client, poold_handle handle)
{
    poold_slot slot = {.handle = handle};
    int error = client_check(client);
    if (error)
        return error;
    error = ask_daemon(client, &slot, 1, (struct terms){.runs_hooks = true, .leaked = true});
    /* With a daemon that is gone for good, other clients can still use the slot. */
    bool is_lost = error == E_RESTARTED || (error == E_DISCONNECTED && !client->link.is_kept);
    return is_lost && handle_direct_pool(client, handle) ? release_unhooked(client, handle, 0)
                                                         : error;
}

int poold_release_after_at(poold_client *client, poold_handle handle, int delay_ms,
                           poold_site *site)
{
    if (delay_ms < 0)
        return error_set(E_INVALID, "delay_ms is negative");
    return release(client, handle, delay_ms, ORIGIN(site));
}

/* A revoked slot goes back too, but is neither counted nor an error. */
static int release_counting(poold_client *client, poold_handle handle, uint16_t site,
                            size_t *released)
{
    int error = release_on(client, handle, (struct terms){site, NO_DELAY, .runs_hooks = true});
    *released += !error;
    return error == E_REVOKED ? 0 : error;
}

static int release_pool(poold_pool *pool, struct origin origin, size_t *released)
{
    if (pool->pendings) /* its slots may be this client's already */
        return error_format(E_BUSY, "an acquire is pending on pool \"%s\"", pool->name);
    uint16_t site = site_for_client(pool->client, origin, pool->is_strict);
    int error = 0;
    for (uint32_t index = 0; !error && (index = pool_next_used(pool, index)) != NO_SLOT; index++) {
        poold_handle handle = pool_held_at(pool, index);
        if (handle && !pool->is_direct)
            take_leave_for_good(pool, handle, true);
        else if (handle)
            error = release_counting(pool->client, handle, site, released);
    }
    if (pool->is_direct)
        return error;

    struct exchange exchange;
    pool_begin_exchange(pool, &exchange, "release_all");
    exchange.must_arrive = true;
    put_site(&exchange.request, pool->client, site);
    error = exchange_run(&exchange, 0);
    *released += get_uint(exchange.result, "released", 0, LIMIT_SLOTS, 0);
    brokered_notice_damage(pool->client, exchange.result, site);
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
        if (each && (!pool || each == pool))
            error = release_pool(each, ORIGIN(site), &released);
    }
    if (count)
        *count = released;
    return error;
}
