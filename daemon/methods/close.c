/* The methods that look for a client's slots: close, cancel and release_all. */
#include "daemon/audit/actor.h"
#include "daemon/audit/findings.h"
#include "daemon/base/failure.h"
#include "daemon/engine/channel_context.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/journals.h"
#include "daemon/engine/pool_context.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/handle.h"
#include "daemon/model/publish.h"
#include "proto/ledger/release.h"

#define HOLDERS_TEXT_SIZE 700

struct search {
    struct query query;
    uint64_t request_key;
    uint16_t site;
    bool dry_run;
};

static bool is_callers(struct counting_scan *counting, uint64_t word)
{
    const struct query *query = query_of(counting);
    const struct client *client = query->pending.client;
    /* A departed client's owner id may be another's by now. */
    return word_is_held(word) && word_owner(word) == client->owner &&
           client->state != CLIENT_DEPARTED;
}

static bool select_callers(struct counting_scan *counting, struct pool *pool, uint32_t index,
                           uint64_t word, uint32_t age)
{
    (void)pool;
    (void)index;
    (void)age;
    return is_callers(counting, word) && word_state(word) != SLOT_REVOKED;
}

/* A client that closes a pool has unmapped it, or is about to. So its revoked slots can be freed,
 * and the slots that it has sent need no longer name it. */
static void settle_leftovers(struct counting_scan *counting, struct pool *pool, uint32_t index, uint64_t word)
{
    const struct query *query = query_of(counting);
    if (word_state(word) == SLOT_SENDING && word_owner(word) == query->pending.client->owner &&
        query->pending.client->state == CLIENT_CONNECTED)
        channel_settle_slot(pool, index, word);
    if (word_state(word) != SLOT_REVOKED || !is_callers(counting, word))
        return;
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    slot_take_back(&daemon, index, word, NO_DELAY);
}

static void reply_empty(struct counting_scan *counting)
{
    struct query *query = query_of(counting);
    struct writer reply;
    pending_begin_reply(&query->pending, &reply);
    query_reply(query, &reply);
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

static void refuse_close(struct query *query, const struct pool *pool, const struct failure *failure)
{
    struct attachment *attachment = attachment_find(query->pending.client, pool);
    if (attachment)
        attachment->is_closing = false;
    query_fail(query, failure);
}

static void close_if_empty(struct counting_scan *counting)
{
    struct search *search = query_of(counting);
    struct query *query = &search->query;
    struct pool *pool = counting->scan.pools[0];
    char holders[HOLDERS_TEXT_SIZE];
    struct failure failure;
    if (counting->tally.count) {
        fail(&failure, E_BUSY, "this client still holds slots: %s",
             holders_text(&counting->tally, query->pending.client, holders, sizeof holders));
        refuse_close(query, pool, &failure);
        return;
    }
    if (search->dry_run) {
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
    struct search *search = attachment && call_begin_intent(call, 0)
                                ? query_new(call, sizeof *search, attachment->pool)
                                : NULL;
    if (!search)
        return call->failure->code;
    search->dry_run = dry_run;
    attachment->is_closing = !dry_run;
    search->query.counting.select = select_callers;
    return query_start(&search->query, close_if_empty, JOBS_ORDINARY);
}

/* A part has no parent if a daemon was killed while it undid the assembly's grant. */
static bool goes_with_parent(const struct pool *pool, uint32_t index, uint64_t word)
{
    if (word_state(word) != SLOT_PART)
        return false;
    uint64_t parent = load_relaxed(&pool->ledger.cold_records[index].parent);
    const struct pool *its = pool_of_handle(parent);
    uint32_t at = its ? handle_index(&its->ledger, parent) : 0;
    return its && handle_make(&its->ledger, at, ledger_word(&its->ledger, at)) == parent &&
           word_is_held(ledger_word(&its->ledger, at));
}

static void undo_grant(struct counting_scan *counting, struct pool *pool, uint32_t index,
                       uint64_t word)
{
    const struct search *search = query_of(counting);
    struct ledger_context daemon = pool_context(pool, NULL, REASON_CANCELLED);
    if (is_callers(counting, word) && !goes_with_parent(pool, index, word) &&
        grant_was_for(pool, index, word, search->request_key) &&
        slot_take_back(&daemon, index, word, NO_DELAY))
        pool_note_taken_back(pool);
}

int method_cancel(struct call *call)
{
    get_required(call->args, "id");
    uint32_t id = (uint32_t)get_uint(call->args, "id", 0, UINT32_MAX, 0);
    bool keeps_grant = get_bool(call->args, "keep_grant");
    if (call->failure->code || pending_cancel(call->client, id) || keeps_grant)
        return call->failure->code;
    struct search *search = query_new_for_argument(call, sizeof *search);
    if (!search)
        return call->failure->code;
    search->request_key = client_request_key(call->client, id);
    search->query.counting.look = undo_grant;
    return query_start(&search->query, reply_empty, JOBS_URGENT);
}

static void release_if_callers(struct counting_scan *counting, struct pool *pool, uint32_t index,
                               uint64_t word)
{
    struct search *search = query_of(counting);
    if (!is_callers(counting, word) || word_state(word) == SLOT_PART)
        return;
    struct ledger_context context = pool_context(pool, search->query.pending.client, search->site);
    struct intent *intent = search->query.pending.intent;
    intent_begin_giving(intent, STEP_RELEASE, &context,
                        &(struct slot_message){.handle = handle_make(&pool->ledger, index, word)});
    intent_end_step(intent, slot_take_back(&context, index, word, NO_DELAY) &&
                                word_state(word) == SLOT_HELD);
    pool_note_taken_back(pool);
}

static void reply_released(struct counting_scan *counting)
{
    struct search *search = query_of(counting);
    struct writer reply;
    pending_begin_reply(&search->query.pending, &reply);
    put_uint(&reply, "released", search->query.pending.intent->done);
    put_damage(&reply, search->query.pending.client);
    query_reply(&search->query, &reply);
}

int method_release_all(struct call *call)
{
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct search *search =
        call_begin_intent(call, 0) ? query_new_for_argument(call, sizeof *search) : NULL;
    if (!search)
        return call->failure->code;
    search->site = site;
    search->query.pending.intent->delay_ms = NO_DELAY;
    search->query.counting.look = release_if_callers;
    return query_start(&search->query, reply_released, JOBS_ORDINARY);
}
