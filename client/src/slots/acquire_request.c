#include "client/src/slots/acquire_request.h"

#include "client/src/model/context.h"

poold_pool *request_pool(const struct acquire_request *request, size_t position)
{
    if (!request->is_assembly)
        return request->pool;
    return request->sources ? request->sources[position].pool : request->from->pools[position];
}

int request_read_options(struct acquire_request *request, const poold_acquire_options *options)
{
    poold_acquire_options ours;
    int error = copy_sized(&ours, sizeof ours, options);
    request->timeout_ms = ours.timeout_ms;
    request->ttl_ms = ours.ttl_ms;
    request->argument = ours.argument;
    return error;
}

int request_prepare(struct acquire_request *request, struct caller caller)
{
    int error = pool_check(request->pool);
    if (error || (error = client_check_current(request->pool->client)))
        return error;
    if (request->pool->is_read_only && request->pool->is_direct)
        return error_set(E_DENIED, "this client has the pool open read-only");
    if (request->ttl_ms < -1)
        return error_set(E_INVALID, "ttl_ms is less than -1");
    if (request->count > LIMIT_SLOTS)
        return error_set(E_LIMIT, "no pool has that many slots");
    if (request->timeout_ms < 0)
        request->timeout_ms = -1;
    request->site = site_for_client(request->pool->client, caller, request->pool->is_strict);
    return 0;
}

void request_report_failure(const struct acquire_request *request, poold_pool *pool,
                            uint64_t detail)
{
    if (request->is_quiet)
        return;
    struct ledger_context context = pool_context(pool, request->site);
    struct finding finding = {
        .event = EVENT_EXHAUSTED, .site = request->site, .handle = pool->id, .detail = detail};
    snapshot_take(&pool->client->journal->snapshot, context.ledger);
    context.hooks->report(&context, &finding);
    if (request->from && request->pool->is_direct)
        atomic_fetch_add(&request->pool->ledger.template_counters[request->from->id].failures, 1);
}

/* An assembly charges each slot to its own pool. Any other request is one charge. */
static size_t charge_count(const struct acquire_request *request)
{
    return request->is_assembly ? request->count : 1;
}

static uint32_t slots_per_charge(const struct acquire_request *request)
{
    return request->is_assembly ? 1 : (uint32_t)request->count;
}

static const struct retirement *source_of(const struct acquire_request *request)
{
    return request->from ? &request->from->retirement : &request->pool->retirement;
}

void request_pin(struct acquire_request *request)
{
    if (!request->is_pinned)
        retirement_pin(source_of(request));
    request->is_pinned = true;
}

void request_settle(struct acquire_request *request, bool granted)
{
    if (request->is_pinned)
        retirement_unpin(source_of(request));
    request->is_pinned = false;
    if (!request->admitted[0] && !request->admitted[1])
        return;
    for (size_t i = 0; i < charge_count(request); i++) {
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
