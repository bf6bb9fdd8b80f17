#include "client/src/model/open.h"

#include "client/src/model/attach.h"
#include "client/src/model/retire.h"
#include "proto/ledger/cache.h"

/* What the reply to an `open` must match. */
struct expected_pool {
    bool is_by_id;
    unsigned id;
    size_t least_size;
};

static int adopt(poold_client *client, struct exchange *open, struct expected_pool expected,
                 poold_pool **out)
{
    unsigned id = (unsigned)get_uint(open->result, "pool_id", 1, POOL_IDS - 1, 0);
    if (!id)
        return error_set(E_PROTOCOL, "the daemon's reply names no pool");
    poold_pool *known = client->pools[id];
    size_t slot_size = known ? known->ledger.geometry.slot_size : 0;
    if (!known)
        slot_size = get_uint(open->result, "slot_size", 1, LIMIT_SLOT_SIZE, 0);
    if ((expected.is_by_id && id != expected.id) || slot_size < expected.least_size)
        return error_set(E_PROTOCOL, "the daemon's reply names another pool than was asked for");
    *out = known;
    if (known)
        return 0;
    int error = pool_attach(client, id, open, out);
    if (error) { /* the daemon counts the pool as open */
        struct exchange close;
        exchange_begin(&close, &client->connection, "close");
        put_uint(&close.request, "pool", id);
        exchange_post(&close);
    }
    return error;
}

/* Tells the daemon that the client will not use the ledger that it was given. */
static void drop_ledger(poold_pool *pool)
{
    struct exchange open;
    pool_begin_exchange(pool, &open, "open");
    put_bool(&open.request, "extra", true);
    put_bool(&open.request, "read_only", pool->is_read_only);
    put_bool(&open.request, "drops_ledger", true);
    client_run_for_fds(pool->client, &open);
    exchange_end(&open);
}

/* Runs an `open` whose arguments have been put, and maps the pool if need be. The caller holds the
 * catalog lock, and then raises `opens` or sets `is_retained`. */
static int pool_open(poold_client *client, struct exchange *open, struct expected_pool expected,
                     poold_pool **out)
{
    retire_unused_locked(client);
    put_uint(&open->request, "direct", LAYOUT_VERSION);
    put_bool(&open->request, "evicts", barrier_is_available());
    forks_hold();
    int error = client_run_for_fds(client, open);
    if (!error)
        error = adopt(client, open, expected, out);
    descriptors_close(&open->fds);
    if (!error && !(*out)->is_direct && get_object(open->result, "salt"))
        drop_ledger(*out);
    forks_allow();
    /* Registering takes milliseconds once there are threads, and brings other processes' barriers.
     * So it is done here, and not for a pool that is opened only because its slots arrive. */
    if (!error && !expected.is_by_id && (*out)->ledger.caches && !(*out)->may_cache &&
        get_bool(open->result, "thread_caches"))
        (*out)->may_cache = barrier_register();
    if (!error)
        pool_prefault(*out, get_uint(open->result, "prefault", 0, UINT64_MAX, 0));
    return error;
}

static int retain_by_id(poold_client *client, unsigned id, bool read_only, bool is_source,
                        poold_pool **out)
{
    int error = 0;
    *out = client->pools[id];
    if (!*out || (is_source && !(*out)->opens && !(*out)->source_uses)) {
        struct exchange open;
        exchange_begin(&open, &client->connection, "open");
        put_uint(&open.request, "pool", id);
        put_bool(&open.request, "read_only", *out ? (*out)->is_read_only : read_only);
        put_bool(&open.request, "keeps_ledger", read_only);
        put_text(&open.request, "retain_for", is_source ? "acquiring" : "receiving");
        *out = NULL;
        error = pool_open(client, &open, (struct expected_pool){.is_by_id = true, .id = id}, out);
        exchange_end(&open);
    }
    if (!error)
        (*out)->is_retained = true;
    return error;
}

int pool_retain_source(poold_client *client, unsigned id, poold_pool **out)
{
    return retain_by_id(client, id, false, true, out);
}

int pool_open_counted(poold_client *client, struct exchange *open, size_t least_size,
                      poold_pool **out)
{
    pthread_mutex_lock(&client->catalog_lock);
    int error = pool_open(client, open, (struct expected_pool){.least_size = least_size}, out);
    if (!error)
        (*out)->opens++;
    pthread_mutex_unlock(&client->catalog_lock);
    exchange_end(open);
    return error;
}

int pool_for_size(poold_client *client, size_t size, poold_pool **out)
{
    uint64_t epoch = client_catalog_epoch(client);
    for (*out = client->size_classes; *out; *out = (*out)->next_class)
        if ((*out)->class_epoch == epoch && size >= (*out)->class_from &&
            size <= (*out)->ledger.geometry.slot_size)
            return 0;

    struct exchange open;
    exchange_begin(&open, &client->connection, "open");
    put_uint(&open.request, "size", size);
    put_text(&open.request, "retain_for", "acquiring");
    pthread_mutex_lock(&client->catalog_lock);
    int error = pool_open(client, &open, (struct expected_pool){.least_size = size}, out);
    if (!error) {
        poold_pool *pool = *out;
        pool->class_from = get_uint(open.result, "size_from", 1, size, size);
        pool->class_epoch = epoch;
        if (!pool->is_class) {
            pool->source_uses++;
            pool->next_class = client->size_classes;
            client->size_classes = pool;
        }
        pool->is_class = pool->is_retained = true;
    }
    pthread_mutex_unlock(&client->catalog_lock);
    exchange_end(&open);
    return error;
}

int pool_retain(poold_client *client, unsigned id, bool read_only, poold_pool **out)
{
    pthread_mutex_lock(&client->catalog_lock);
    int error = retain_by_id(client, id, read_only, false, out);
    pthread_mutex_unlock(&client->catalog_lock);
    return error;
}

int pool_retain_named(poold_client *client, struct exchange *exchange, bool read_only)
{
    poold_pool *pool;
    uint64_t id = get_uint(exchange_error(exchange), "pool_id", 1, POOL_IDS - 1, 0);
    if (!id)
        return error_set(E_PROTOCOL, "the daemon's reply names no pool");
    int error = pool_retain(client, (unsigned)id, read_only, &pool);
    return error == E_NOT_FOUND ? 0 : error; /* then another client has had the slot */
}
