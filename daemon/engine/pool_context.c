#include "daemon/engine/pool_context.h"

#include "daemon/audit/findings.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/fifo.h"
#include "daemon/model/intent.h"
#include "daemon/model/owners.h"

uint32_t pool_count_free(struct pool *pool, uint64_t enough)
{
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    return slots_count_free(&daemon, enough < LIMIT_SLOTS ? (uint32_t)enough : LIMIT_SLOTS);
}

static void on_report(const struct ledger_context *context, const struct finding *finding)
{
    findings_record_for(context_pool(context), owners_find(context->owner), finding);
}

static bool on_notify_daemon(const struct ledger_context *context)
{
    pool_schedule(context_pool(context));
    return true;
}

struct ledger_context pool_context(struct pool *pool, const struct client *client, uint16_t site)
{
    static const struct ledger_hooks hooks = {.report = on_report,
                                              .notify_daemon = on_notify_daemon,
                                              .freed = fifo_on_freed,
                                              .release_parts = assembly_release_parts,
                                              .move_parts = assembly_move,
                                              .shared = intent_on_shared};
    return (struct ledger_context){.ledger = &pool->ledger,
                                   .hooks = &hooks,
                                   .hints = pool->hints,
                                   .token = DAEMON_TOKEN,
                                   .owner = client ? client->owner : OWNER_DAEMON,
                                   .site = site,
                                   .is_daemon = true};
}
