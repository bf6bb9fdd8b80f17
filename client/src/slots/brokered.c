#include "client/src/slots/brokered.h"

#include "client/src/model/context.h"
#include "client/src/model/misuse.h"
#include "client/src/slots/resolve.h"
#include "proto/base/clock.h"

static void put_source(struct writer *arguments, const poold_pool *pool, const poold_template *from)
{
    if (from)
        put_text(arguments, "template", from->name);
    else
        put_uint(arguments, "pool", pool->id);
}

void brokered_begin(const struct acquire_request *request, struct exchange *exchange,
                    bool growth_only)
{
    poold_client *client = request->pool->client;
    struct writer *arguments = &exchange->request;
    exchange_begin(exchange, &client->connection, request->sources ? "assemble" : "acquire");
    if (request->sources) {
        put_array(arguments, "slots");
        for (size_t i = 0; i < request->count; i++) {
            put_map(arguments, NULL);
            put_source(arguments, request->sources[i].pool, request->sources[i].from);
            put_end(arguments);
        }
        put_end(arguments);
    } else {
        put_source(arguments, request->pool, request->from ? request->from->template : NULL);
    }
    if (request->count > 1 && !request->is_assembly)
        put_uint(arguments, "count", request->count);
    if (request->timeout_ms && !growth_only)
        put_int(arguments, "timeout_ms", request->timeout_ms);
    if (request->timeout_ms > 0 && !growth_only && client->journal) /* it may be sent again */
        put_int(arguments, "until", deadline_after(request->timeout_ms) + client->clock_offset_ms);
    if (request->ttl_ms)
        put_int(arguments, "ttl_ms", request->ttl_ms);
    if (request->never_blocks)
        put_bool(arguments, "try", true);
    if (growth_only)
        put_bool(arguments, "growth_only", true);
    if (client->has_hooks)
        put_bool(arguments, "marks", true);
    put_site(arguments, client, request->site);
}

/* Any pool will do for a template, since that may have been redefined meanwhile. */
static bool is_requested(const struct acquire_request *request, size_t position,
                         const poold_pool *pool)
{
    bool is_template = request->from || (request->sources && request->sources[position].from);
    return pool && (is_template || pool == request_pool(request, position));
}

int brokered_adopt(const struct acquire_request *request, struct exchange *exchange,
                   poold_slot *out)
{
    poold_client *client = request->pool->client;
    msgpack_object_array slots = get_array(exchange->result, "slots", request->count);
    bool is_whole = slots.size == request->count;
    for (size_t i = 0; is_whole && i < request->count; i++)
        is_whole = is_requested(request, i, reply_read_slot(client, &slots.ptr[i], &out[i]));
    if (!is_whole) {
        brokered_cancel(request, exchange, false);
        if (reply_check_mapped(client, slots))
            return E_SYSTEM;
        if (request->is_assembly)
            return error_set(E_CONFLICT, "a template was redefined during the acquire");
        return error_set(E_PROTOCOL, "the daemon's reply does not have the slots asked for");
    }
    pool_prefault(request->pool, get_uint(exchange->result, "prefault", 0, UINT64_MAX, 0));
    unsigned first = request->is_assembly ? HELD_PARENT : HELD_SLOT;
    unsigned rest = request->is_assembly ? 0 : HELD_SLOT;
    for (size_t i = 0; i < request->count; i++)
        pool_enter_granted(client->pools[handle_pool(out[i].handle)], &out[i], i ? rest : first);
    misuse_report_damage(client, exchange->result, request->site);
    return 0;
}

void brokered_cancel(const struct acquire_request *request, struct exchange *exchange, bool waits)
{
    struct exchange cancel;
    if (!exchange_withdraw(exchange))
        return;
    exchange_begin(&cancel, exchange->connection, "cancel");
    if (!request->is_assembly) /* an assembly's parts may be in any pools */
        put_uint(&cancel.request, "pool", request->pool->id);
    put_uint(&cancel.request, "id", exchange->id);
    cancel.must_arrive = true;
    if (waits)
        exchange_finish(&cancel);
    else
        exchange_post(&cancel);
    if (!cancel.was_answered)
        request->pool->client->has_cancelled = true;
}

void brokered_await_cancels(poold_client *client)
{
    struct exchange ping;
    if (!atomic_exchange(&client->has_cancelled, false))
        return;
    exchange_begin(&ping, &client->connection, "ping"); /* the daemon serves it after the cancels */
    if (exchange_finish(&ping) && client->connection.is_resumable)
        client->has_cancelled = true;
}

/* True if enough slots have been released meanwhile, or the caller's time is up. */
static bool growth_is_needless(const struct acquire_request *request)
{
    struct ledger_context context = pool_context(request->pool, 0);
    return slots_count_free(&context, (uint32_t)request->count) == request->count ||
           (request->timeout_ms && !deadline_left(request->deadline));
}

struct waiting_acquire {
    struct acquire_request *request;
    struct exchange *exchange;
};

static void abandon(void *context)
{
    const struct waiting_acquire *waiting = context;
    brokered_cancel(waiting->request, waiting->exchange, false);
    exchange_end(waiting->exchange);
    request_settle(waiting->request, false);
}

int brokered_acquire(struct acquire_request *request, poold_slot *out, bool growth_only)
{
    struct exchange exchange;
    brokered_begin(request, &exchange, growth_only);
    struct wait wait = request->wait;
    wait.abandon = abandon;
    wait.context = &(struct waiting_acquire){request, &exchange};
    exchange.wait = &wait;
    int error = exchange_send(&exchange);
    if (!error) {
        exchange.yields = growth_only && request->pool->is_direct && !request->is_assembly;
        do
            error = exchange_wait(&exchange, growth_only ? 0 : request->timeout_ms);
        while (error == E_PENDING && !exchange.was_answered && !growth_is_needless(request));
        if (!error)
            error = brokered_adopt(request, &exchange, out);
        else if (!exchange.was_answered)
            brokered_cancel(request, &exchange, false);
    }
    exchange_end(&exchange);
    return error;
}
