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
    uint64_t request;
    uint16_t site;
    bool dry_run;
};

static bool is_callers(struct census *census, uint64_t word)
{
    const struct query *query = query_of(census);
    const struct client *client = query->pending.client;
    /* A departed client's owner id may be another's by now. */
    return word_is_held(word) && word_owner(word) == client->owner &&
           client->state != CLIENT_DEPARTED;
}

static bool select_callers(struct census *census, struct pool *pool, uint32_t index, uint64_t word,
                           uint32_t age)
{
    (void)pool;
    (void)index;
    (void)age;
    return is_callers(census, word) && word_state(word) != SLOT_REVOKED;
}

/* A client that closes a pool has unmapped it, or is about to: it has noticed what was revoked,
 * and what it has sent no longer needs its name. */
static void let_go(struct census *census, struct pool *pool, uint32_t index, uint64_t word)
{
    const struct query *query = query_of(census);
    if (word_state(word) == SLOT_SENDING && word_owner(word) == query->pending.client->owner &&
        query->pending.client->state == CLIENT_CONNECTED)
        channel_settle_slot(pool, index, word);
    if (word_state(word) != SLOT_REVOKED || !is_callers(census, word))
        return;
    struct party daemon = pool_party(pool, NULL, 0);
    slot_take_back(&daemon, index, word, NO_DELAY);
}

static void reply_empty(struct census *census)
{
    struct query *query = query_of(census);
    struct writer reply;
    pending_begin_reply(&query->pending, &reply);
    query_reply(query, &reply);
}

static void left(struct census *census)
{
    struct query *query = query_of(census);
    struct client *client = query->pending.client;
    struct member *member = member_find(client, census->scan.pools[0]);
    if (member && client->state == CLIENT_CONNECTED) {
        findings_collect_journal(client);
        member_leave(member);
    }
    reply_empty(census);
}

static void stay_open(struct query *query, const struct pool *pool, const struct failure *failure)
{
    struct member *member = member_find(query->pending.client, pool);
    if (member)
        member->is_closing = false;
    query_fail(query, failure);
}

static void closed_if_empty(struct census *census)
{
    struct search *search = query_of(census);
    struct query *query = &search->query;
    struct pool *pool = census->scan.pools[0];
    char holders[HOLDERS_TEXT_SIZE];
    struct failure failure;
    if (census->tally.count) {
        fail(&failure, E_BUSY, "this client still holds slots: %s",
             holders_text(&census->tally, query->pending.client, holders, sizeof holders));
        stay_open(query, pool, &failure);
        return;
    }
    if (search->dry_run) {
        reply_empty(census);
        return;
    }
    if (!census->states[SLOT_REVOKED] && !census->states[SLOT_QUEUED] && !census->references) {
        left(census);
        return;
    }
    census_free(census);
    *census = (struct census){.look = let_go};
    if (scan_add(&census->scan, pool)) {
        query_start(query, left, JOBS_ORDINARY);
    } else {
        fail_no_memory(&failure);
        stay_open(query, pool, &failure);
    }
}

int method_close(struct call *call)
{
    bool dry_run = get_bool(call->args, "dry_run");
    struct member *member = argument_member(call, call->args);
    if (member && member->waits)
        return fail(call->failure, E_BUSY, "this client is still waiting for slots of pool \"%s\"",
                    member->pool->name);
    struct search *search =
        member && call_begin_intent(call, 0) ? query_new(call, sizeof *search, member->pool) : NULL;
    if (!search)
        return call->failure->code;
    search->dry_run = dry_run;
    member->is_closing = !dry_run;
    search->query.census.select = select_callers;
    return query_start(&search->query, closed_if_empty, JOBS_ORDINARY);
}

/* A part has no parent if a daemon was killed while it undid their grant. */
static bool goes_with_parent(const struct pool *pool, uint32_t index, uint64_t word)
{
    if (word_state(word) != SLOT_PART)
        return false;
    uint64_t parent = load_relaxed(&pool->ledger.annexes[index].parent);
    const struct pool *its = pool_of_handle(parent);
    uint32_t at = its ? handle_index(&its->ledger, parent) : 0;
    return its && handle_make(&its->ledger, at, ledger_word(&its->ledger, at)) == parent &&
           word_is_held(ledger_word(&its->ledger, at));
}

static void undo_grant(struct census *census, struct pool *pool, uint32_t index, uint64_t word)
{
    const struct search *search = query_of(census);
    struct party daemon = pool_party(pool, NULL, DAEMON_SITE_CANCELLED);
    if (is_callers(census, word) && !goes_with_parent(pool, index, word) &&
        grant_was_for(pool, index, word, search->request) &&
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
    search->request = request_of(call->client, id);
    search->query.census.look = undo_grant;
    return query_start(&search->query, reply_empty, JOBS_URGENT);
}

static void release_if_callers(struct census *census, struct pool *pool, uint32_t index,
                               uint64_t word)
{
    struct search *search = query_of(census);
    if (!is_callers(census, word) || word_state(word) == SLOT_PART)
        return;
    struct party party = pool_party(pool, search->query.pending.client, search->site);
    struct deed *deed = search->query.pending.deed;
    deed_depart(deed, STEP_RELEASE, &party,
                &(struct parcel){.handle = handle_make(&pool->ledger, index, word)});
    deed_conclude(deed,
                  slot_take_back(&party, index, word, NO_DELAY) && word_state(word) == SLOT_HELD);
    pool_note_taken_back(pool);
}

static void reply_released(struct census *census)
{
    struct search *search = query_of(census);
    struct writer reply;
    pending_begin_reply(&search->query.pending, &reply);
    put_uint(&reply, "released", search->query.pending.deed->done);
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
    search->query.pending.deed->delay_ms = NO_DELAY;
    search->query.census.look = release_if_callers;
    return query_start(&search->query, reply_released, JOBS_ORDINARY);
}
