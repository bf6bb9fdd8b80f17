/* Serves `offer`, `keeper`, `claim`, `share` and `join`, which hand slots off by tickets. */
#include <inttypes.h>
#include <string.h>

#include "daemon/audit/findings.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/repair.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/model/handle.h"
#include "daemon/model/keeper.h"
#include "proto/ledger/keeper.h"
#include "proto/ledger/share.h"

int method_offer(struct call *call)
{
    struct slot_message message = message_from_request(call->args);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct ledger_context context;
    uint64_t ticket = ticket_flip(message.handle);
    uint64_t keeper = get_uint(call->args, "keeper", KEEPER_MARK, 2 * KEEPER_MARK - 1, NO_KEEPER);
    struct intent *intent = call_begin_intent(call, 0);
    if (!intent)
        return call->failure->code;
    if (!intent->done) {
        int error = handoff_context(call->client, message.handle, site, &context);
        if (!error) {
            intent_begin_giving(intent, STEP_OFFER, &context, &message);
            error = slot_offer_tied(&context, &message, keeper, &ticket);
        }
        if (handoff_finish(call->client, intent, message.handle, error))
            return fail_for_message(call->failure, error, &message);
    }
    put_uint(call->result, "ticket", ticket);
    put_damage(call->result, call->client);
    return 0;
}

int method_keeper(struct call *call)
{
    char who[16] = "client";
    uint64_t keeper = keeper_of_client(call->client->id);
    get_text(call->args, "who", who, sizeof who);
    if (call->failure->code)
        return call->failure->code;
    bool of_parent = strcmp(who, "parent") == 0;
    if (of_parent || strcmp(who, "process") == 0)
        keeper_for_process(call->client, of_parent, &keeper, call->failure);
    else if (strcmp(who, "client") != 0)
        fail(call->failure, E_INVALID, "\"who\" must be client, process or parent");
    put_uint(call->result, "keeper", keeper);
    return call->failure->code;
}

static int fail_for_ticket(struct failure *failure, int error, uint64_t ticket)
{
    return fail(failure, error, "ticket %" PRIu64 ": %s", ticket, ticket_error_text(error));
}

static int claim(struct call *call, uint64_t ticket, bool withdraws, uint16_t site)
{
    struct pool *pool = pool_of_handle(ticket);
    if (!pool || pool->removed)
        return fail_for_ticket(call->failure, E_INVALID, ticket);

    struct ledger_context context = pool_context(pool, call->client, site);
    struct slot_message message;
    assembly_drop_if_incomplete(pool, handle_index(&pool->ledger, ticket));
    const struct pool *unopened = handoff_unopened_pool(call->client, pool, ticket);
    int error = ticket_classify(&pool->ledger, ticket);
    if (!error && unopened)
        return call_fail_for_unopened(call, unopened);
    if (!error) {
        intent_begin_taking(call->intent, &context, handle_index(&pool->ledger, ticket));
        error = slot_claim(&context, ticket, withdraws, &message);
        intent_end_step(call->intent, !error);
    }
    if (error)
        return fail_for_ticket(call->failure, error, ticket);
    handoff_count_arrival(call->client, message.handle);
    return 0;
}

int method_claim(struct call *call)
{
    uint64_t ticket = as_handle(get_object(call->args, "ticket"), "ticket", call->failure);
    bool withdraws = get_bool(call->args, "withdraw");
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    const struct intent *intent = call_begin_intent(call, 1);
    if (!intent || (!intent->done && claim(call, ticket, withdraws, site)))
        return call->failure->code;
    grant_put_slots(call->result, intent->handles, 1, true, false);
    return 0;
}

/* The intent's `value` says how many of the `count` references are for tickets: all or none. */
static int share(struct call *call, const struct slot_message *message, size_t count, uint16_t site)
{
    uint64_t tickets[LIMIT_SHARES], own = 0;
    struct ledger_context context;
    int error = handoff_context(call->client, message->handle, site, &context);
    if (!error) {
        intent_begin_giving(call->intent, STEP_SHARE, &context, message);
        if (call->intent->value)
            error = slot_share_by_tickets(&context, message, &own, tickets, count);
        else
            error = slot_share_keeping(&context, message, &own, tickets, count);
    }
    if (handoff_finish(call->client, call->intent, message->handle, error))
        return fail_for_message(call->failure, error, message);
    return 0;
}

int method_share(struct call *call)
{
    struct slot_message message = message_from_request(call->args);
    bool holds_copies = get_bool(call->args, "held");
    size_t count = get_uint(call->args, "count", 0, LIMIT_SHARES, 1);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct intent *intent = call_begin_intent(call, count + 1);
    if (!intent)
        return call->failure->code;
    intent->value = holds_copies ? 0 : count;
    if (!intent->done && share(call, &message, count, site))
        return call->failure->code;
    /* After the tickets' references comes the client's own, unless it was a reader already. */
    uint64_t own = intent->references > count ? intent->handles[count] : message.handle;
    put_array(call->result, "slots");
    put_granted_slot(call->result, own, true, false);
    for (size_t i = intent->value; i < count; i++)
        put_granted_slot(call->result, intent->handles[i], true, false);
    put_end(call->result);
    put_array(call->result, "tickets");
    for (size_t i = 0; i < intent->value; i++)
        put_uint(call->result, NULL, ticket_flip(intent->handles[i]));
    put_end(call->result);
    put_damage(call->result, call->client);
    return 0;
}

static int join(struct call *call, uint64_t shared, uint16_t site)
{
    struct pool *pool = pool_of_handle(shared);
    if (!pool || pool->removed || !slot_is_shared_as(&pool->ledger, shared))
        return fail(call->failure, E_STALE, NOT_SHARED_TEXT);
    if (handoff_unopened_pool(call->client, pool, shared))
        return call_fail_for_unopened(call, pool);

    struct ledger_context context = pool_context(pool, call->client, site);
    uint64_t sent = atomic_load(&handle_record(&pool->ledger, shared)->message);
    struct slot_message message = {.handle = shared, .length = message_length(&pool->ledger, sent)};
    intent_begin_joining(call->intent, &context, &message);
    int error = slot_join(&context, shared, &message);
    intent_end_step(call->intent, !error);
    if (error == E_STALE)
        return fail(call->failure, E_STALE, NOT_SHARED_TEXT);
    return error ? fail_for_message(call->failure, error, &message) : 0;
}

int method_join(struct call *call)
{
    uint64_t shared = as_handle(get_object(call->args, "handle"), "handle", call->failure);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    const struct intent *intent = call_begin_intent(call, 1);
    if (!intent || (!intent->done && join(call, shared, site)))
        return call->failure->code;
    grant_put_slots(call->result, intent->handles, 1, true, false);
    return 0;
}
