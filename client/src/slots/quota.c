#include "client/src/slots/quota.h"

#include "client/src/base/error.h"

static size_t charge_count(const struct acquire_request *request)
{
    return request->is_assembly ? request->count : 1;
}

static uint32_t slots_per_charge(const struct acquire_request *request)
{
    return request->is_assembly ? 1 : (uint32_t)request->count;
}

void request_settle(struct acquire_request *request, bool granted)
{
    for (size_t i = 0; (request->admitted[0] | request->admitted[1]) && i < charge_count(request);
         i++) {
        if (!(request->admitted[i / 64] >> i % 64 & 1))
            continue;
        poold_pool *pool = request_pool(request, i);
        pthread_mutex_lock(&pool->quota_lock);
        quota_settle(&pool->quota, slots_per_charge(request), granted);
        pthread_mutex_unlock(&pool->quota_lock);
    }
    request->admitted[0] = request->admitted[1] = 0;
}

int request_admit(struct acquire_request *request)
{
    for (size_t i = 0; i < charge_count(request); i++) {
        poold_pool *pool = request_pool(request, i);
        if (!pool->is_direct || !(load_relaxed(&pool->ledger.header->features) & FEATURE_QUOTA))
            continue;
        pthread_mutex_lock(&pool->quota_lock);
        bool admitted = quota_admit(&pool->quota, &pool->ledger, pool->client->owner,
                                    slots_per_charge(request));
        pthread_mutex_unlock(&pool->quota_lock);
        if (!admitted) {
            request_settle(request, false);
            request_report_failure(request, pool, DETAIL_OVER_QUOTA | slots_per_charge(request));
            return error_set(E_QUOTA, "that would take this client past the pool's per_client_max");
        }
        request->admitted[i / 64] |= UINT64_C(1) << i % 64;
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

void pool_count_handoff(poold_pool *pool, poold_handle handle)
{
    if (!counts_for_quota(pool, handle))
        return;
    /* Not under the lock when it left, so it is counted again rather than taken off. */
    pthread_mutex_lock(&pool->quota_lock);
    quota_release(&pool->quota, E_REVOKED);
    pthread_mutex_unlock(&pool->quota_lock);
}
