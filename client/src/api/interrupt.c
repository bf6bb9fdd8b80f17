/* Ending other threads' waits on a pool or a channel, and allowing them again. */
#include "client/src/channel/wait.h"
#include "client/src/model/attach.h"

/* Makes the count odd or even; see struct wait. */
static void count(_Atomic uint32_t *interrupts, bool is_interrupt)
{
    uint32_t seen = *interrupts;
    while ((seen & 1) != is_interrupt && !atomic_compare_exchange_weak(interrupts, &seen, seen + 1))
        continue;
}

static int switch_pool(poold_pool *pool, bool is_interrupt)
{
    int error = pool_check(pool);
    if (error)
        return error;
    struct connection *connection = &pool->client->connection;
    pthread_mutex_lock(&connection->lock); /* keeps the path in step with the count */
    count(&pool->interrupts, is_interrupt);
    pool_choose_path(pool);
    pthread_mutex_unlock(&connection->lock);
    return 0;
}

int poold_pool_interrupt(poold_pool *pool)
{
    int error = switch_pool(pool, true);
    if (error)
        return error;
    if (pool->is_direct)
        wake_sleepers(&pool->ledger);
    exchanges_interrupt(&pool->client->connection, &pool->interrupts);
    return 0;
}

int poold_pool_resume(poold_pool *pool)
{
    return switch_pool(pool, false);
}

int poold_pool_is_interrupted(const poold_pool *pool)
{
    return pool && is_interrupted(&pool->interrupts);
}

static int switch_channel(poold_channel *channel, bool is_interrupt)
{
    if (!channel)
        return error_set(E_INVALID, "the channel is NULL");
    int error = client_check(channel->client);
    if (!error)
        count(&channel->interrupts, is_interrupt);
    return error;
}

int poold_channel_interrupt(poold_channel *channel)
{
    int error = switch_channel(channel, true);
    if (!error)
        channel_wake_sleepers(channel);
    return error;
}

int poold_channel_resume(poold_channel *channel)
{
    return switch_channel(channel, false);
}

int poold_channel_is_interrupted(const poold_channel *channel)
{
    return channel && is_interrupted(&channel->interrupts);
}
