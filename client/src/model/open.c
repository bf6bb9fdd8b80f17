/* Opening and closing pools. */
#include <stdio.h>
#include <string.h>

#include "client/src/model/open.h"
#include "client/src/model/pool.h"
#include "client/src/slots/brokered.h"

static void tell_closed(poold_client *client, unsigned id)
{
    struct exchange close;
    exchange_begin(&close, &client->link, "close");
    put_uint(&close.request, "pool", id);
    exchange_post(&close);
}

/* What the pool in an `open`'s reply must be. */
struct wanted {
    bool is_by_id;
    unsigned id;
    size_t least_size;
};

static int adopt(poold_client *client, struct exchange *open, struct wanted wanted,
                 poold_pool **out)
{
    unsigned id = (unsigned)get_uint(open->result, "pool_id", 1, POOL_IDS - 1, 0);
    if (!id)
        return error_set(E_PROTOCOL, "the daemon's reply names no pool");
    poold_pool *known = client->pools[id];
    size_t slot_size = known ? known->ledger.geometry.slot_size
                             : get_uint(open->result, "slot_size", 1, LIMIT_SLOT_SIZE, 0);
    if ((wanted.is_by_id && id != wanted.id) || slot_size < wanted.least_size)
        return error_set(E_PROTOCOL, "the daemon's reply names another pool than was asked for");
    *out = known;
    if (known)
        return 0;
    int error = pool_attach(client, id, open, out);
    if (error)
        tell_closed(client, id);
    return error;
}

/* Under the catalog lock: runs an `open` whose arguments are put, and maps the pool if need be. The
 * caller then raises `opens` or sets `is_kept`. */
static int pool_open(poold_client *client, struct exchange *open, struct wanted wanted,
                     poold_pool **out)
{
    put_uint(&open->request, "direct", LAYOUT_VERSION);
    forks_hold();
    int error = client_run_for_fds(client, open);
    if (!error)
        error = adopt(client, open, wanted, out);
    descriptors_close(&open->fds);
    forks_allow();
    if (!error)
        pool_prefault(*out, get_uint(open->result, "prefault", 0, UINT64_MAX, 0));
    return error;
}

int pool_keep(poold_client *client, unsigned id, bool read_only, poold_pool **out)
{
    int error = 0;
    *out = client->pools[id];
    if (!*out) {
        struct exchange open;
        exchange_begin(&open, &client->link, "open");
        put_uint(&open.request, "pool", id);
        put_bool(&open.request, "read_only", read_only);
        error = pool_open(client, &open, (struct wanted){.is_by_id = true, .id = id}, out);
        exchange_end(&open);
    }
    if (!error)
        (*out)->is_kept = true;
    return error;
}

/* Ends the exchange. */
static int open_for_program(poold_client *client, struct exchange *open, size_t least_size,
                            poold_pool **out)
{
    pthread_mutex_lock(&client->catalog_lock);
    int error = pool_open(client, open, (struct wanted){.least_size = least_size}, out);
    if (!error)
        (*out)->opens++;
    pthread_mutex_unlock(&client->catalog_lock);
    exchange_end(open);
    return error;
}

static int check_arguments(const poold_client *client, bool is_named, poold_pool **out)
{
    if (out)
        *out = NULL;
    int error = client_check(client);
    if (!error && (!is_named || !out))
        return error_set(E_INVALID, "the pool's name, size or definition is missing, or `out` is");
    return error;
}

static int open_by_name(poold_client *client, const char *pool_name, bool read_only,
                        poold_pool **out)
{
    struct exchange open;
    int error = check_arguments(client, pool_name, out);
    if (error)
        return error;
    exchange_begin(&open, &client->link, "open");
    put_text(&open.request, "pool", pool_name);
    put_bool(&open.request, "read_only", read_only);
    return open_for_program(client, &open, 0, out);
}

int poold_open(poold_client *client, const char *pool_name, poold_pool **out)
{
    return open_by_name(client, pool_name, false, out);
}

int poold_open_read_only(poold_client *client, const char *pool_name, poold_pool **out)
{
    return open_by_name(client, pool_name, true, out);
}

static int put_setting(struct writer *request, const char *setting)
{
    char key[128];
    const char *equals = strchr(setting, '=');
    if (!equals)
        return error_format(E_INVALID, "the setting \"%.64s\" is not key=value", setting);
    while (*setting == ' ')
        setting++;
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
    exchange_begin(&open, &client->link, "open");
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
        error = i < LIMIT_KEYS / 2 ? put_setting(&open.request, ours.settings[i])
                                   : error_set(E_INVALID, "more settings than a pool has keys");
    put_end(&open.request);
    if (!error)
        return open_for_program(client, &open, 0, out);
    exchange_end(&open);
    return error;
}

int poold_open_size(poold_client *client, size_t size, poold_pool **out)
{
    struct exchange open;
    int error = check_arguments(client, size, out);
    if (error)
        return error;
    exchange_begin(&open, &client->link, "open");
    put_uint(&open.request, "size", size);
    return open_for_program(client, &open, size, out);
}

int pool_for_size(poold_client *client, size_t size, poold_pool **out)
{
    uint64_t epoch = client_catalog_epoch(client);
    for (*out = client->size_classes; *out; *out = (*out)->next_class)
        if ((*out)->class_epoch == epoch && size >= (*out)->class_from &&
            size <= (*out)->ledger.geometry.slot_size)
            return 0;

    struct exchange open;
    exchange_begin(&open, &client->link, "open");
    put_uint(&open.request, "size", size);
    pthread_mutex_lock(&client->catalog_lock);
    int error = pool_open(client, &open, (struct wanted){.least_size = size}, out);
    if (!error) {
        poold_pool *pool = *out;
        pool->class_from = get_uint(open.result, "size_from", 1, size, size);
        pool->class_epoch = epoch;
        if (!pool->is_class) {
            pool->next_class = client->size_classes;
            client->size_classes = pool;
        }
        pool->is_class = pool->is_kept = true;
    }
    pthread_mutex_unlock(&client->catalog_lock);
    exchange_end(&open);
    return error;
}

static int check_holds_nothing(const poold_pool *pool)
{
    uint32_t count =
        pool->is_direct ? ledger_count_held(&pool->ledger, pool->client->owner, false) : 0;
    for (uint32_t index = 0; !pool->is_direct && (index = pool_next_used(pool, index)) != NO_SLOT;
         index++)
        count += pool_held_at(pool, index) != 0;
    return count ? error_format(E_BUSY, "this client still holds %u slots of pool \"%s\"", count,
                                pool->name)
                 : 0;
}

static int ask_to_close(poold_pool *pool, bool dry_run)
{
    struct exchange close;
    pool_begin_exchange(pool, &close, "close");
    put_bool(&close.request, "dry_run", dry_run);
    close.must_arrive = !dry_run;
    return exchange_finish(&close, 0);
}

static int close_last(poold_pool *pool)
{
    if (pool->pendings)
        return error_format(E_BUSY, "an acquire is pending on pool \"%s\"", pool->name);
    brokered_await_cancels(pool->client);
    int error = check_holds_nothing(pool);
    /* Only the daemon knows whether a brokered pool's slots have been revoked. */
    if (error && !pool->is_direct)
        error = ask_to_close(pool, true) ? check_holds_nothing(pool) : 0;
    /* Another thread may meet its slots in a channel at any time. */
    pool->is_kept |= !error && !list_is_empty(&pool->client->channels);
    if (error || pool->is_kept)
        return error;
    /* Once this is sent, only a refusal can keep the pool open. */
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
    if (!error && --pool->opens == 0 && !pool->is_kept) {
        forks_hold();
        pool_free(pool);
        forks_allow();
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
    poold_pool_info ours = {info->size,       pool->name,        geometry->slot_size,
                            geometry->stride, pool->ledger.data, geometry->reserve,
                            pool->is_direct,  pool->is_read_only};
    memcpy(info, &ours, info->size < sizeof ours ? info->size : sizeof ours);
    return 0;
}
