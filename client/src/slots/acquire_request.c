#include "client/src/slots/acquire_request.h"

#include "client/src/base/error.h"
#include "client/src/base/sized_struct.h"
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
