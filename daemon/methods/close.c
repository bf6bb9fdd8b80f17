/* Serves `close`, which detaches a client from a pool once a scan shows that it holds no slot. */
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

static bool select_callers(struct counting_scan *counting, struct pool *pool, uint32_t index,
                           uint64_t word, uint32_t age)
{
    (void)pool;
    (void)index;
    (void)age;
    return query_client_holds(counting, word) && word_state(word) != SLOT_REVOKED;
}

/* A client that closes a pool has unmapped it, or is about to. So its revoked slots can be freed,
 * and the slots that it has sent need no longer name it. */
static void settle_leftovers(struct counting_scan *counting, struct pool *pool, uint32_t index,
                             uint64_t word)
{
    const struct query *query = query_of(counting);
    if (word_state(word) == SLOT_SENDING && word_owner(word) == query->pending.client->owner &&
        query->pending.client->state == CLIENT_CONNECTED)
        channel_settle_slot(pool, index, word);
    if (word_state(word) != SLOT_REVOKED || !query_client_holds(counting, word))
        return;
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    slot_take_back(&daemon, index, word, NO_DELAY);
}

static void finish_close(struct counting_scan *counting)
{
    struct query *query = query_of(counting);
    struct client *client = query->pending.client;
    struct attachment *attachment = attachment_find(client, counting->scan.pools[0]);
    if (attachment && client->state == CLIENT_CONNECTED) {
        journals_collect_client(client);
        attachment_close(attachment);
    }
    reply_empty(counting);
}

static void refuse_close(struct query *query, const struct pool *pool,
                         const struct failure *failure)
{
    struct attachment *attachment = attachment_find(query->pending.client, pool);
    if (attachment)
        attachment->is_closing = false;
    query_fail(query, failure);
}

static void close_if_empty(struct counting_scan *counting)
{
    struct closing *closing = query_of(counting);
    struct query *query = &closing->query;
    struct pool *pool = counting->scan.pools[0];
    char holders[HOLDERS_TEXT_SIZE];
    struct failure failure;
    if (counting->tally.count) {
        fail(&failure, E_BUSY, "this client still holds slots: %s",
             holders_text(&counting->tally, query->pending.client, holders, sizeof holders));
        refuse_close(query, pool, &failure);
        return;
    }
    if (closing->dry_run) {
        reply_empty(counting);
        return;
    }
    if (!counting->states[SLOT_REVOKED] && !counting->states[SLOT_QUEUED] &&
        !counting->references) {
        finish_close(counting);
        return;
    }
    counting_scan_free(counting);
    *counting = (struct counting_scan){.look = settle_leftovers};
    if (scan_add(&counting->scan, pool)) {
        query_start(query, finish_close, JOBS_ORDINARY);
    } else {
        fail_no_memory(&failure);
        refuse_close(query, pool, &failure);
    }
}

int method_close(struct call *call)
{
    bool dry_run = get_bool(call->args, "dry_run");
    struct attachment *attachment = argument_attachment(call, call->args);
    if (attachment && attachment->waits)
        return fail(call->failure, E_BUSY, "this client is still waiting for slots of pool \"%s\"",
                    attachment->pool->name);
    struct closing *closing = attachment && call_begin_intent(call, 0)
                                  ? query_new(call, sizeof *closing, attachment->pool)
                                  : NULL;
    if (!closing)
        return call->failure->code;
    closing->dry_run = dry_run;
    attachment->is_closing = !dry_run;
    closing->query.counting.select = select_callers;
    return query_start(&closing->query, close_if_empty, JOBS_ORDINARY);
}
