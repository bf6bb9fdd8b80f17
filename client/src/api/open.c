/* Opening and closing pools, and an open pool's description and hooks. */
#include <stdio.h>
#include <string.h>

#include "client/src/model/attach.h"
#include "client/src/model/open.h"
#include "client/src/slots/brokered.h"

static int check_arguments(const poold_client *client, bool is_named, poold_pool **out)
{
    if (out)
        *out = NULL;
    return client_check_args(client, is_named && out,
                             "the pool's name, size or definition is missing, or `out` is");
}

static int open_by_name(poold_client *client, const char *pool_name, bool read_only,
                        poold_pool **out)
{
    struct exchange open;
    int error = check_arguments(client, pool_name, out);
    if (error)
        return error;
    exchange_begin(&open, &client->connection, "open");
    put_text(&open.request, "pool", pool_name);
    put_bool(&open.request, "read_only", read_only);
    return pool_open_counted(client, &open, 0, out);
}

int poold_open(poold_client *client, const char *pool_name, poold_pool **out)
{
    return open_by_name(client, pool_name, false, out);
}

int poold_open_read_only(poold_client *client, const char *pool_name, poold_pool **out)
{
    return open_by_name(client, pool_name, true, out);
}

static int put_setting(struct writer *request, const char *setting, size_t position)
{
    if (position >= LIMIT_KEYS / 2)
        return error_set(E_INVALID, "more settings than a pool has keys");
    char key[128];
    const char *equals = strchr(setting, '=');
    if (!equals)
        return error_format(E_INVALID, "the setting \"%.64s\" is not key=value", setting);
    setting += strspn(setting, " ");
    snprintf(key, sizeof key, "%.*s", (int)strcspn(setting, " ="), setting);
    put_text(request, key, equals + 1 + strspn(equals + 1, " "));
    return 0;
}

int poold_open_or_create(poold_client *client, const char *pool_name,
                         const poold_pool_definition *definition, poold_pool **out)
{
    poold_pool_definition ours;
    struct exchange open;
    int error = check_arguments(client, pool_name && definition, out);
    if (error || (error = copy_sized(&ours, sizeof ours, definition)))
        return error;
    exchange_begin(&open, &client->connection, "open");
    put_text(&open.request, "pool", pool_name);
    put_bool(&open.request, "ephemeral", ours.ephemeral);
    put_map(&open.request, "create");
    if (ours.slot_size)
        put_uint(&open.request, "slot_size", ours.slot_size);
    if (ours.slots)
        put_uint(&open.request, "slots", ours.slots);
    if (ours.max_slots == POOLD_UNLIMITED)
        put_text(&open.request, "max_slots", "unlimited");
    else if (ours.max_slots)
        put_uint(&open.request, "max_slots", ours.max_slots);
    for (size_t i = 0; ours.settings && ours.settings[i] && !error; i++)
        error = put_setting(&open.request, ours.settings[i], i);
    put_end(&open.request);
    if (!error)
        return pool_open_counted(client, &open, 0, out);
    exchange_end(&open);
    return error;
}

int poold_open_size(poold_client *client, size_t size, poold_pool **out)
{
    struct exchange open;
    int error = check_arguments(client, size, out);
    if (error)
        return error;
    exchange_begin(&open, &client->connection, "open");
    put_uint(&open.request, "size", size);
    return pool_open_counted(client, &open, size, out);
}

static int check_holds_nothing(const poold_pool *pool)
{
    uint32_t count = 0;
    if (pool->is_direct)
        count = ledger_count_held(&pool->ledger, pool->client->owner, false);
    else
        for (uint32_t index = 0; (index = pool_next_used(pool, index)) != NO_SLOT; index++)
            count += pool_held_at(pool, index) != 0;
    if (!count)
        return 0;
    return error_format(E_BUSY, "this client still holds %u slots of pool \"%s\"", count,
                        pool->name);
}

static int ask_to_close(poold_pool *pool, bool dry_run)
{
    struct exchange close;
    pool_begin_exchange(pool, &close, "close");
    put_bool(&close.request, "dry_run", dry_run);
    close.must_arrive = !dry_run;
    return exchange_finish(&close);
}

static int close_last(poold_pool *pool)
{
    if (pool->pending_acquires)
        return error_format(E_BUSY, "an acquire is pending on pool \"%s\"", pool->name);
    brokered_await_cancels(pool->client);
    int error = check_holds_nothing(pool);
    /* Only the daemon knows whether a brokered pool's slots have been revoked. */
    if (error && !pool->is_direct && (error = ask_to_close(pool, true)))
        error = check_holds_nothing(pool);
    /* With a channel open, another thread may receive one of the pool's slots at any time. */
    pool->is_retained |=
        !error && (!list_is_empty(&pool->client->channels) || pool->retirement.pins);
    if (error || pool->is_retained)
        return error;
    /* Once this is sent, the pool is closed unless the daemon refuses. */
    error = ask_to_close(pool, false);
    return error == E_BUSY ? error : 0;
}

int poold_close(poold_pool *pool)
{
    int error = pool_check(pool);
    if (error)
        return error;
    poold_client *client = pool->client;
    pthread_mutex_lock(&client->catalog_lock);
    if (pool->opens == 0)
        error = error_set(E_INVALID, "the pool was not opened by the program");
    else if (pool->opens == 1)
        error = close_last(pool);
    if (!error && --pool->opens == 0 && !pool->is_retained) {
        forks_hold();
        pool_free(pool);
        forks_allow();
    } else if (!error) {
        pool_report_use(pool);
    }
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

int poold_close_later(poold_pool *pool, int stays_a_user)
{
    int error = pool_check(pool);
    if (error)
        return error;
    poold_client *client = pool->client;
    pthread_mutex_lock(&client->catalog_lock);
    if (pool->opens == 0) {
        error = error_set(E_INVALID, "the pool was not opened by the program");
    } else {
        pool->opens--;
        pool->is_retained = true;
        pool->source_uses += stays_a_user != 0;
        pool_report_use(pool);
    }
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

int poold_pool_get_info(poold_pool *pool, poold_pool_info *info)
{
    int error = pool_check(pool);
    if (error)
        return error;
    if (!info || info->size < sizeof info->size)
        return error_set(E_INVALID, "the struct's `size` must be set to its sizeof");
    const struct geometry *geometry = &pool->ledger.geometry;
    pool_reach_committed(pool); /* the caller may find any slot from `base` */
    poold_pool_info ours = {info->size,       pool->name,        geometry->slot_size,
                            geometry->stride, pool->ledger.data, pool->payload.slots,
                            pool->is_direct,  pool->is_read_only};
    memcpy(info, &ours, info->size < sizeof ours ? info->size : sizeof ours);
    return 0;
}

int poold_set_hooks(poold_pool *pool, const poold_hooks *hooks)
{
    poold_hooks ours;
    int error = pool_check(pool);
    if (error || (error = copy_sized(&ours, sizeof ours, hooks)))
        return error;
    pool->hooks = ours;
    pool->client->has_hooks = true;
    pool_choose_path(pool);
    return 0;
}
