#include "client/src/slots/brokered.h"

#include "proto/base/clock.h"
#include "proto/ledger/acquire.h"

static void put_source(struct writer *request, const poold_pool *pool, const poold_template *from)
{
    if (from)
        put_text(request, "template", from->name);
    else
        put_uint(request, "pool", pool->id);
}

void brokered_begin(const struct wish *wish, struct exchange *exchange, bool growth_only)
{
    poold_client *client = wish->pool->client;
    struct writer *request = &exchange->request;
    exchange_begin(exchange, &client->link, wish->sources ? "assemble" : "acquire");
    if (wish->sources) {
        put_array(request, "slots");
        for (size_t i = 0; i < wish->count; i++) {
            put_map(request, NULL);
            put_source(request, wish->sources[i].pool, wish->sources[i].from);
            put_end(request);
        }
        put_end(request);
    } else {
        put_source(request, wish->pool, wish->from ? wish->from->template : NULL);
    }
    if (wish->count > 1 && !wish->is_assembly)
        put_uint(request, "count", wish->count);
    if (wish->timeout_ms && !growth_only)
        put_int(request, "timeout_ms", wish->timeout_ms);
    if (wish->timeout_ms > 0 && !growth_only && client->journal) /* in case it is asked again */
        put_int(request, "until", deadline_after(wish->timeout_ms) + client->clock_offset_ms);
    if (wish->ttl_ms)
        put_int(request, "ttl_ms", wish->ttl_ms);
    if (wish->never_blocks)
        put_bool(request, "try", true);
    if (growth_only)
        put_bool(request, "growth_only", true);
    if (client->has_hooks)
        put_bool(request, "marks", true);
    put_site(request, client, wish->site);
}

poold_pool *brokered_read_slot(poold_client *client, const msgpack_object *element, poold_slot *out)
{
    struct failure failure;
    failure.code = 0;
    struct reader slot = reader_of(element, "slot", &failure);
    poold_handle handle = get_uint(slot, "handle", 1, UINT64_MAX, 0);
    poold_pool *pool = client->pools[handle_pool(handle)];
    if (!pool && handle) { /* another thread may be between opening it and mapping it */
        pthread_mutex_lock(&client->catalog_lock);
        pool_keep(client, handle_pool(handle), false, &pool);
        pthread_mutex_unlock(&client->catalog_lock);
    }
    if (!pool || !ledger_has_record(&pool->ledger, handle_index(&pool->ledger, handle)))
        return NULL;
    const struct geometry *geometry = &pool->ledger.geometry;
    size_t offset = get_uint(slot, "offset", 0, (geometry->reserve - 1) * geometry->stride, 0);
    *out = (poold_slot){handle, pool->ledger.data + offset,
                        get_uint(slot, "size", 0, geometry->slot_size, geometry->slot_size),
                        get_uint(slot, "tag", 0, UINT64_MAX, 0)};
    uint32_t index = handle_index(&pool->ledger, handle);
    if (failure.code ||
        (ledger_is_reference(&pool->ledger, index) ? offset % geometry->stride != 0
                                                   : offset != index * geometry->stride))
        return NULL;
    if (pool->hooks.create && get_bool(slot, "new"))
        out->tag = TAG_NEEDS_CREATE;
    return pool;
}

void brokered_enter(poold_pool *pool, const poold_slot *slot, unsigned held_as)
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

void brokered_notice_damage(poold_client *client, struct reader reply, uint16_t site)
{
    msgpack_object_array list = get_array(reply, "damage", LIMIT_RELEASE_BATCH);
    for (uint32_t i = 0; i < list.size; i++) {
        struct reader damage = reader_of(&list.ptr[i], "damage", reply.failure);
        const msgpack_object *event = get_object(damage, "event");
        bool is_overrun = event && object_is_text(event, event_name(EVENT_OVERRUN));
        client_notice_misuse(client, is_overrun ? EVENT_OVERRUN : EVENT_WRITE_AFTER_RELEASE,
                             get_uint(damage, "handle", 0, UINT64_MAX, 0), site);
    }
}

/* A template may have been redefined meanwhile, with any pool. */
static bool is_wished(const struct wish *wish, size_t position, const poold_pool *pool)
{
    bool is_template = wish->from || (wish->sources && wish->sources[position].from);
    return pool && (is_template || pool == wish_pool(wish, position));
}

int brokered_adopt(const struct wish *wish, struct exchange *exchange, poold_slot *out)
{
    poold_client *client = wish->pool->client;
    msgpack_object_array slots = get_array(exchange->result, "slots", wish->count);
    bool is_whole = slots.size == wish->count;
    for (size_t i = 0; is_whole && i < wish->count; i++)
        is_whole = is_wished(wish, i, brokered_read_slot(client, &slots.ptr[i], &out[i]));
    if (!is_whole) {
        brokered_cancel(wish, exchange, false);
        return wish->is_assembly
                   ? error_set(E_CONFLICT, "a template was redefined during the acquire")
                   : error_set(E_PROTOCOL, "the daemon's reply does not have the slots asked for");
    }
    pool_prefault(wish->pool, get_uint(exchange->result, "prefault", 0, UINT64_MAX, 0));
    for (size_t i = 0; i < wish->count; i++)
        brokered_enter(client->pools[handle_pool(out[i].handle)], &out[i],
                       wish->is_assembly ? (i ? 0 : HELD_PARENT) : HELD_SLOT);
    brokered_notice_damage(client, exchange->result, wish->site);
    return 0;
}

void brokered_cancel(const struct wish *wish, struct exchange *exchange, bool waits)
{
    struct exchange cancel;
    if (!exchange_withdraw(exchange))
        return;
    exchange_begin(&cancel, exchange->link, "cancel");
    if (!wish->is_assembly) /* whose parts may be anywhere */
        put_uint(&cancel.request, "pool", wish->pool->id);
    put_uint(&cancel.request, "id", exchange->id);
    cancel.must_arrive = true;
    if (waits)
        exchange_finish(&cancel, 0);
    else
        exchange_post(&cancel);
    if (!cancel.was_answered)
        wish->pool->client->has_cancelled = true;
}

void brokered_await_cancels(poold_client *client)
{
    struct exchange ping;
    if (!atomic_exchange(&client->has_cancelled, false))
        return;
    exchange_begin(&ping, &client->link, "ping"); /* which is served after them */
    if (exchange_finish(&ping, 0) && client->link.is_kept)
        client->has_cancelled = true;
}

/* Have slots come back meanwhile, or is the caller's time up? */
static bool growth_is_moot(const struct wish *wish)
{
    struct ledger_context context = pool_context(wish->pool, 0);
    return slots_count_free(&context, (uint32_t)wish->count) == wish->count ||
           (wish->timeout_ms && !deadline_left(wish->deadline));
}

int brokered_acquire(const struct wish *wish, poold_slot *out, bool growth_only)
{
    struct exchange exchange;
    brokered_begin(wish, &exchange, growth_only);
    int error = exchange_send(&exchange);
    if (!error) {
        exchange.yields = growth_only && wish->pool->is_direct && !wish->is_assembly;
        do
            error = exchange_wait(&exchange, growth_only ? 0 : wish->timeout_ms);
        while (error == E_PENDING && !exchange.was_answered && !growth_is_moot(wish));
        if (!error)
            error = brokered_adopt(wish, &exchange, out);
        else if (!exchange.was_answered)
            brokered_cancel(wish, &exchange, false);
    }
    exchange_end(&exchange);
    return error;
}
