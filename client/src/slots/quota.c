#include "client/src/slots/quota.h"

#include "client/src/base/error.h"

static size_t demand_count(const struct wish *wish)
{
    return wish->is_assembly ? wish->count : 1;
}

static uint32_t slots_per_demand(const struct wish *wish)
{
    return wish->is_assembly ? 1 : (uint32_t)wish->count;
}

void wish_settle(struct wish *wish, bool granted)
{
    for (size_t i = 0; (wish->admitted[0] | wish->admitted[1]) && i < demand_count(wish); i++) {
        if (!(wish->admitted[i / 64] >> i % 64 & 1))
            continue;
        poold_pool *pool = wish_pool(wish, i);
        pthread_mutex_lock(&pool->quota_lock);
        quota_settle(&pool->quota, slots_per_demand(wish), granted);
        pthread_mutex_unlock(&pool->quota_lock);
    }
    wish->admitted[0] = wish->admitted[1] = 0;
}

int wish_admit(struct wish *wish)
{
    for (size_t i = 0; i < demand_count(wish); i++) {
        poold_pool *pool = wish_pool(wish, i);
        if (!pool->is_direct || !(load_relaxed(&pool->ledger.header->features) & FEATURE_QUOTA))
            continue;
        pthread_mutex_lock(&pool->quota_lock);
        bool admitted =
            quota_admit(&pool->quota, &pool->ledger, pool->client->owner, slots_per_demand(wish));
        pthread_mutex_unlock(&pool->quota_lock);
        if (!admitted) {
            wish_settle(wish, false);
            report_failure(wish, pool, DETAIL_OVER_QUOTA | slots_per_demand(wish));
            return error_set(E_QUOTA, "that would take this client past the pool's per_client_max");
        }
        wish->admitted[i / 64] |= UINT64_C(1) << i % 64;
    }
    return 0;
}

static bool counts_for_quota(const poold_pool *pool, poold_handle handle)
{
    return pool->is_direct && load_relaxed(&pool->ledger.header->features) & FEATURE_QUOTA &&
           !ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, handle));
}

void pool_count_arrival(poold_pool *pool, poold_handle handle)
{
    if (!counts_for_quota(pool, handle))
        return;
    pthread_mutex_lock(&pool->quota_lock);
    quota_receive(&pool->quota);
    pthread_mutex_unlock(&pool->quota_lock);
}

void pool_count_departure(poold_pool *pool, poold_handle handle)
{
    if (!counts_for_quota(pool, handle))
        return;
    /* Not under the lock when it left, so it is counted again rather than taken off. */
    pthread_mutex_lock(&pool->quota_lock);
    quota_release(&pool->quota, E_REVOKED);
    pthread_mutex_unlock(&pool->quota_lock);
}
