#include "client/src/model/retire.h"

#include "client/src/connection/input.h"
#include "client/src/model/attach.h"
#include "client/src/model/template_version.h"
#include "proto/base/cancel.h"
#include "proto/base/clock.h"

static int64_t coarse_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE) / 1000000;
}

static void unlink_size_class(poold_pool *pool)
{
    _Atomic(poold_pool *) *link = &pool->client->size_classes;
    while (*link != pool)
        link = &(*link)->next_class;
    *link = pool->next_class;
}

static bool is_in_use(const poold_pool *pool)
{
    return pool->opens || pool->pending_acquires ||
           (pool->is_direct && ledger_count_held(&pool->ledger, pool->client->owner, false));
}

static void retire_pool(poold_pool *pool)
{
    poold_client *client = pool->client;
    struct exchange close;
    pool->is_retired = true;
    pool_choose_path(pool);
    templates_leave_pool(pool);
    if (pool->is_class)
        unlink_size_class(pool);
    pool_unpublish(pool);
    retirement_begin(&client->retired, &client->retired.pools, &pool->retirement);
    pool_begin_exchange(pool, &close, "close");
    client_post(client, &close);
}

static void free_pool(poold_pool *pool)
{
    list_remove(&pool->retirement.node);
    forks_hold();
    if (pool->is_lent) {
        pool_unmap(pool);
        list_append(&pool->client->lent_pools, &pool->in_client);
    } else {
        pool_free(pool);
    }
    forks_allow();
}

static void free_version(poold_client *client, struct template_version *version)
{
    list_remove(&version->retirement.node);
    template_version_free(client, version);
}

/* True if a posted request is unanswered. A restart may yet lose it, unless the client resumes. */
static bool awaits_reply(struct connection *connection)
{
    bool awaits = false;
    pthread_mutex_lock(&connection->lock);
    list_for_each(struct exchange, exchange, &connection->exchanges, node)
        awaits |= exchange->is_orphan && !connection->broken.code;
    pthread_mutex_unlock(&connection->lock);
    return awaits;
}

void retire_unused_locked(poold_client *client)
{
    struct retired *retired = &client->retired;
    retired_advance_clock(retired, coarse_ms());
    /* A first open does not look, which spares it two page faults. */
    bool may_be_listed = client->journal && !list_is_empty(&client->open_pools);
    /* A listed id is not another pool's yet: the daemon unlists it before it can be used again. */
    for (size_t i = 0; may_be_listed && i < JOURNAL_REMOVED_POOLS; i++) {
        poold_pool *pool = client->pools[client->journal->removed_pools[i] % POOL_IDS];
        if (pool && !is_in_use(pool))
            retire_pool(pool);
    }
    list_for_each(struct template_version, version, &retired->versions, retirement.node)
        if (retirement_is_over(retired, &version->retirement))
            free_version(client, version);
    list_for_each(poold_pool, pool, &retired->pools, retirement.node)
        if (retirement_is_over(retired, &pool->retirement))
            free_pool(pool);
    retired->has_any = !list_is_empty(&retired->versions) || !list_is_empty(&retired->pools) ||
                       awaits_reply(&client->connection);
}

void retire_unused(poold_client *client)
{
    if (coarse_ms() - load_relaxed(&client->retired.looked_at) < TICK_MS ||
        pthread_mutex_trylock(&client->catalog_lock))
        return;
    DEFER_CANCEL();
    if (awaits_reply(&client->connection))
        input_probe(&client->connection, false);
    retire_unused_locked(client);
    pthread_mutex_unlock(&client->catalog_lock);
}

void retired_free_all(poold_client *client)
{
    list_for_each(struct template_version, version, &client->retired.versions, retirement.node)
        free_version(client, version);
    list_for_each(poold_pool, pool, &client->retired.pools, retirement.node)
        pool_free(pool);
    list_for_each(poold_pool, pool, &client->lent_pools, in_client)
        pool_free(pool);
}
