/* Serves `close`, which detaches a client from a pool once a scan shows that it holds no slot.
 * With `retain_for`, it only notes why the client still has the pool open. */
#include "daemon/audit/actor.h"
#include "daemon/base/failure.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/journals.h"
#include "daemon/engine/pool_context.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "proto/ledger/release.h"

#define HOLDERS_TEXT_SIZE 700

struct closing {
    struct query query;
    bool dry_run;
};

static bool select_callers(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)pool;
    (void)index;
    return query_client_holds(scan, word) && word_state(word) != SLOT_REVOKED;
}

/* A client that closes a pool has unmapped it, or is about to. So its revoked slots can be freed,
 * and the slots that it has sent need no longer name it. */
static void settle_leftovers(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    const struct query *query = query_of(scan);
    if (word_state(word) == SLOT_SENDING && word_owner(word) == query->pending.client->owner &&
        query->pending.client->state == CLIENT_CONNECTED)
        channel_settle_slot(pool, index, word);
    if (word_state(word) != SLOT_REVOKED || !query_client_holds(scan, word))
        return;
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    slot_take_back(&daemon, index, word, NO_DELAY);
}

static void finish_close(struct scan *scan)
{
    struct query *query = query_of(scan);
    struct client *client = query->pending.client;
    struct attachment *attachment = attachment_find(client, scan->pools[0]);
    if (attachment && client->state == CLIENT_CONNECTED) {
        journals_collect_client(client);
        attachment_close(attachment);
    }
    query_reply(scan);
}

static void refuse_close(struct scan *scan, const struct pool *pool, const struct failure *failure)
{
    const struct query *query = query_of(scan);
    struct attachment *attachment = attachment_find(query->pending.client, pool);
    if (attachment)
        attachment->is_closing = false;
    query_fail(scan, failure);
}

static void close_if_empty(struct scan *scan)
{
    struct closing *closing = query_of(scan);
    struct query *query = &closing->query;
    struct pool *pool = scan->pools[0];
    char holders[HOLDERS_TEXT_SIZE];
    struct failure failure;
    if (scan->tally.count) {
        fail(&failure, E_BUSY, "this client still holds slots: %s",
             holders_text(&scan->tally, query->pending.client, holders, sizeof holders));
        refuse_close(scan, pool, &failure);
        return;
    }
    if (closing->dry_run) {
        query_reply(scan);
        return;
    }
    if (!scan->counters.states[SLOT_REVOKED] && !scan->counters.states[SLOT_QUEUED] &&
        !scan->counters.references) {
        finish_close(scan);
        return;
    }
    *scan = (struct scan){.visit = settle_leftovers};
    if (scan_add(scan, pool)) {
        query_start(query, finish_close, JOBS_ORDINARY);
    } else {
        fail_no_memory(&failure);
        refuse_close(scan, pool, &failure);
    }
}

int method_close(struct call *call)
{
    bool dry_run = get_bool(call->args, "dry_run");
    enum pool_use use = argument_pool_use(call);
    struct attachment *attachment = call->failure->code ? NULL : argument_attachment(call);
    if (attachment && use != USE_BY_PROGRAM) {
        attachment_set_use(attachment, use);
        return 0;
    }
    if (attachment && attachment->waits)
        return fail(call->failure, E_BUSY, "this client is still waiting for slots of pool \"%s\"",
                    attachment->pool->name);
    if (!attachment || !call_begin_intent(call, 0))
        return call->failure->code;
    struct closing *closing = query_new(call, sizeof *closing, attachment->pool);
    if (!closing)
        return call->failure->code;
    closing->dry_run = dry_run;
    attachment->is_closing = !dry_run;
    closing->query.scan.select = select_callers;
    return query_start(&closing->query, close_if_empty, JOBS_ORDINARY);
}
