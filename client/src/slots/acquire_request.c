#include "client/src/slots/acquire_request.h"

#include "client/src/base/error.h"
#include "client/src/base/sized_struct.h"
#include "client/src/model/context.h"

poold_pool *wish_pool(const struct wish *wish, size_t position)
{
    if (!wish->is_assembly)
        return wish->pool;
    return wish->sources ? wish->sources[position].pool : wish->from->pools[position];
}

int wish_read_options(struct wish *wish, const poold_acquire_options *options)
{
    poold_acquire_options ours;
    int error = copy_sized(&ours, sizeof ours, options);
    wish->timeout_ms = ours.timeout_ms;
    wish->ttl_ms = ours.ttl_ms;
    wish->argument = ours.argument;
    return error;
}

int wish_prepare(struct wish *wish, struct origin origin)
{
    int error = pool_check(wish->pool);
    if (error || (error = client_check_current(wish->pool->client)))
        return error;
    if (wish->ttl_ms < -1)
        return error_set(E_INVALID, "ttl_ms is less than -1");
    if (wish->count > LIMIT_SLOTS)
        return error_set(E_LIMIT, "no pool has that many slots");
    if (wish->timeout_ms < 0)
        wish->timeout_ms = -1;
    wish->site = site_for_client(wish->pool->client, origin, wish->pool->is_strict);
    return 0;
}

void report_failure(const struct wish *wish, poold_pool *pool, uint64_t detail)
{
    if (wish->is_quiet)
        return;
    struct ledger_context context = pool_context(pool, wish->site);
    struct finding finding = {
        .event = EVENT_EXHAUSTED, .site = wish->site, .handle = pool->id, .detail = detail};
    snapshot_take(&pool->client->journal->snapshot, context.ledger);
    context.hooks->report(&context, &finding);
    if (wish->from && wish->pool->is_direct)
        atomic_fetch_add(&wish->pool->ledger.template_counters[wish->from->id].failures, 1);
}
