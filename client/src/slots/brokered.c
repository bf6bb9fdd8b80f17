#include "client/src/slots/brokered.h"

#include "client/src/base/error.h"
#include "client/src/connection/exchange.h"
#include "client/src/model/context.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/resolve.h"
#include "proto/base/clock.h"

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
