#include "client/src/model/context.h"

#include "client/src/connection/output.h"
#include "client/src/model/misuse.h"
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
    pool_enter_slot(pool_of_context(context), index);
}

static void on_leaving(const struct ledger_context *context, uint32_t index)
{
    asan_leave_slot(pool_of_context(context)->asan, index);
}

struct ledger_context pool_context(poold_pool *pool, uint16_t site)
{
    static const struct ledger_hooks hooks = {.report = on_report,
                                              .notify_daemon = on_notify_daemon,
                                              .entering = on_entering,
                                              .leaving = on_leaving};
    uint16_t owner = pool->client->owner;
    thread_claim_lane();
    return (struct ledger_context){.ledger = &pool->ledger,
                                   .hooks = &hooks,
                                   .hints = pool_lane(pool, poold_lane_v1),
                                   .token = marker_token(owner, this_thread.serial),
                                   .owner = owner,
                                   .site = site};
}
