/* Resizing, configuring and destroying pools. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "client/src/slots/brokered.h"
#include "client/src/slots/release.h"
#include "client/src/slots/resolve.h"

/* Runs and ends an exchange whose reply gives the pool's size. */
static int finish_sizing(poold_pool *pool, struct exchange *exchange, size_t *committed)
{
    int error = exchange_run(exchange);
    if (!error)
        pool_prefault(pool, get_uint(exchange->result, "prefault", 0, UINT64_MAX, 0));
    uint64_t slots = get_uint(exchange->result, "committed", 0, pool->ledger.geometry.reserve, 0);
    slots = slots < pool->payload.slots ? slots : pool->payload.slots;
    if (!error && slots)
        pool_reach_slot(pool, (uint32_t)slots - 1);
    if (!error && committed)
        *committed = slots;
    exchange_end(exchange);
    return error;
}

/* Sends `prewarm` with a number of slots, or `pin` with none. */
static int commit(poold_pool *pool, const char *method, const size_t *slots, size_t *committed)
{
    struct exchange exchange;
    int error = pool_check(pool);
    if (error)
        return error;
    pool_begin_exchange(pool, &exchange, method);
    if (slots)
        put_uint(&exchange.request, "slots", *slots);
    return finish_sizing(pool, &exchange, committed);
}

int poold_prewarm(poold_pool *pool, size_t slots)
{
    return commit(pool, "prewarm", &slots, NULL);
}

int poold_committed(poold_pool *pool, size_t *slots)
{
    if (!slots)
        return error_set(E_INVALID, "`slots` is NULL");
    return commit(pool, "prewarm", &(size_t){0}, slots);
}

int poold_pin(poold_pool *pool, size_t *slots)
{
    int error = commit(pool, "pin", NULL, slots);
    if (!error) /* registering memory with a device needs that */
        pool_allow_writing(pool);
    return error;
}

int poold_unpin(poold_pool *pool)
{
    struct exchange exchange;
    int error = pool_check(pool);
    if (error)
        return error;
    pool_begin_exchange(pool, &exchange, "pin");
    put_bool(&exchange.request, "off", true);
    return exchange_finish(&exchange);
}

static void begin_shrinking(poold_pool *pool, struct exchange *exchange, const char *method,
                            size_t slots)
{
    pool_begin_exchange(pool, exchange, method);
    if (slots != POOLD_CONFIGURED)
        put_uint(&exchange->request, "to", slots < LIMIT_SLOTS ? slots : LIMIT_SLOTS);
}

/* Borrows some created slots that the shrink would take, and runs the destroy hook on them. */
static int destroy_some(poold_pool *pool, size_t target, poold_slot *slots, size_t *count)
{
    struct exchange exchange;
    begin_shrinking(pool, &exchange, "condemn", target);
    int error = exchange_run(&exchange);
    if (error && !exchange.was_answered)
        brokered_cancel(&(struct acquire_request){.pool = pool}, &exchange, false);
    msgpack_object_array lent = get_array(exchange.result, "slots", LIMIT_RELEASE_BATCH);
    for (*count = 0; *count < lent.size; ++*count) {
        poold_slot *slot = &slots[*count];
        if (reply_read_slot(pool->client, &lent.ptr[*count], slot) != pool)
            break;
        pool_enter_granted(pool, slot, HELD_SLOT);
        pool->hooks.destroy(slot, pool->hooks.context);
    }
    exchange_end(&exchange);
    struct release_options options = {.destroyed = true};
    if (*count)
        error = release_through_daemon(pool->client, slots, *count, options);
    return error;
}

static int destroy_surplus(poold_pool *pool, size_t target)
{
    poold_slot *slots = calloc(LIMIT_RELEASE_BATCH, sizeof *slots);
    if (!slots)
        return error_set(E_SYSTEM, "out of memory");
    int error = 0;
    for (size_t count = LIMIT_RELEASE_BATCH; !error && count == LIMIT_RELEASE_BATCH;)
        error = destroy_some(pool, target, slots, &count);
    free(slots);
    return error;
}

int poold_shrink(poold_pool *pool, size_t slots)
{
    struct exchange exchange;
    int error = pool_check(pool);
    if (error || (pool->hooks.destroy && (error = destroy_surplus(pool, slots))))
        return error;
    begin_shrinking(pool, &exchange, "shrink", slots);
    put_bool(&exchange.request, "spare_created", pool->hooks.destroy);
    return finish_sizing(pool, &exchange, NULL);
}

int poold_clear(poold_pool *pool)
{
    return poold_shrink(pool, 0);
}

static int begin_by_name(poold_client *client, const char *pool_name, struct exchange *exchange,
                         const char *method)
{
    int error = client_check(client);
    if (error)
        return error;
    exchange_begin(exchange, &client->connection, method);
    put_text(&exchange->request, "pool", pool_name);
    return 0;
}

int poold_set(poold_client *client, const char *pool_name, const char *key, const char *value)
{
    struct exchange exchange;
    if (!key || !value)
        return error_set(E_INVALID, "the key or the value is NULL");
    int error = begin_by_name(client, pool_name, &exchange, "set");
    if (error)
        return error;
    put_map(&exchange.request, "settings");
    put_text(&exchange.request, key, value);
    return exchange_finish(&exchange);
}

static int find_setting(struct reader section, const char *key, char *value, size_t size)
{
    msgpack_object_array settings = get_array(section, "settings", LIMIT_KEYS);
    for (uint32_t i = 0; i < settings.size; i++) {
        char name[64] = "", text[256] = "";
        struct reader setting = reader_of(&settings.ptr[i], "setting", section.failure);
        get_text(setting, "key", name, sizeof name);
        get_text(setting, "value", text, sizeof text);
        if (strcasecmp(name, key) != 0)
            continue;
        if ((size_t)snprintf(value, size, "%s", text) >= size)
            return error_set(E_LIMIT, "the value does not fit the buffer");
        return 0;
    }
    return error_format(E_INVALID, "there is no setting \"%.64s\"", key);
}

int poold_get(poold_client *client, const char *pool_name, const char *key, char *value,
              size_t size)
{
    struct exchange exchange;
    if (!key || !value)
        return error_set(E_INVALID, "the key or the buffer is NULL");
    int error = begin_by_name(client, pool_name, &exchange, "settings");
    if (error)
        return error;
    error = exchange_run(&exchange);
    msgpack_object_array pools = get_array(exchange.result, "pools", LIMIT_POOLS);
    struct reader section = get_map(exchange.result, "daemon");
    if (pool_name)
        section = reader_of(pools.size ? pools.ptr : NULL, "pool", &exchange.failure);
    if (!error)
        error = find_setting(section, key, value, size);
    exchange_end(&exchange);
    return error;
}

int poold_destroy(poold_client *client, const char *pool_name, int drain_ms)
{
    struct exchange exchange;
    int error = begin_by_name(client, pool_name, &exchange, "destroy");
    if (error)
        return error;
    put_bool(&exchange.request, "all", !pool_name);
    put_bool(&exchange.request, "drain", drain_ms);
    put_int(&exchange.request, "timeout_ms", drain_ms < 0 ? -1 : drain_ms);
    if (drain_ms >= 0) /* a stopped daemon might otherwise destroy before it reads a `cancel` */
        client_put_deadline(client, &exchange);
    error = exchange_run_or_cancel(&exchange, drain_ms, NULL);
    exchange_end(&exchange);
    return error;
}
