#include "client/src/model/context.h"

#include "client/src/base/tsan.h"
#include "client/src/connection/output.h"
#include "client/src/model/misuse.h"
#include "proto/ledger/cache.h"
#include "proto/ledger/markers.h"

static poold_pool *pool_of_context(const struct ledger_context *context)
{
    return container_of((struct ledger *)context->ledger, poold_pool, ledger);
}

static void on_report(const struct ledger_context *context, const struct finding *finding)
{
    poold_client *client = pool_of_context(context)->client;
    journal_file(client->journal, context->ledger, context->owner, finding);
    if (finding->event != EVENT_RETURNED && finding->event != EVENT_EXHAUSTED)
        misuse_report(client, finding->event, finding->handle, finding->site);
}

static bool on_notify_daemon(const struct ledger_context *context)
{
    poold_pool *pool = pool_of_context(context);
    return output_notify(&pool->client->connection, "ring", "pool", pool->id);
}

static void on_entering(const struct ledger_context *context, uint32_t index)
{
    tsan_take();
    pool_make_writable(pool_of_context(context), index);
}

/* The fast paths may now take this slot, though the client may never have had it. */
static void on_freed(const struct ledger_context *context, uint32_t index)
{
    pool_reach_slot(pool_of_context(context), index);
}

static void on_leaving(const struct ledger_context *context, uint32_t index)
{
    tsan_give();
    asan_leave_slot(pool_of_context(context)->asan, index);
}

struct ledger_context pool_context(poold_pool *pool, uint16_t site)
{
    static const struct ledger_hooks hooks = {.report = on_report,
                                              .notify_daemon = on_notify_daemon,
                                              .entering = on_entering,
                                              .leaving = on_leaving,
                                              .freed = on_freed};
    uint16_t owner = pool->client->owner;
    thread_claim_lane();
    bool writes = pool->payload.use == PAYLOAD_WRITTEN;
    return (struct ledger_context){.ledger = &pool->ledger,
                                   .hooks = &hooks,
                                   .hints = writes ? pool_lane(pool, poold_lane_v1)
                                                   : &pool->readers_hints,
                                   .token = marker_token(owner, this_thread.serial),
                                   .own_cache = pool->may_cache ? pool_own(pool)->cache_number : 0,
                                   .owner = owner,
                                   .site = site};
}

uint64_t pool_settle(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    struct ledger_context context =
        pool_context(container_of((struct ledger *)ledger, poold_pool, ledger), 0);
    return cache_settle(&context, index, word);
}
