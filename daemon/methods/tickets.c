/* offer, claim and share. */
#include <inttypes.h>

#include "daemon/audit/findings.h"
#include "daemon/engine/broken_assembly.h"
#include "daemon/engine/grant.h"
#include "daemon/engine/handoff.h"
#include "daemon/engine/pool_context.h"
#include "daemon/methods/methods.h"
#include "daemon/model/handle.h"
#include "proto/ledger/share.h"

int method_offer(struct call *call)
{
    struct parcel parcel = parcel_from_request(call->args);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct party party;
    uint64_t ticket = ticket_flip(parcel.handle);
    struct deed *deed = call_begin_intent(call, 0);
    if (!deed)
        return call->failure->code;
    if (!deed->done) {
        int error = departure_party(call->client, parcel.handle, site, &party);
        if (!error) {
            deed_depart(deed, STEP_OFFER, &party, &parcel);
            error = slot_offer(&party, &parcel, &ticket);
        }
        if (departure_conclude(call->client, deed, parcel.handle, error))
            return fail_for_parcel(call->failure, error, &parcel);
    }
    put_uint(call->result, "ticket", ticket);
    put_damage(call->result, call->client);
    return 0;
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

    struct party party = pool_party(pool, call->client, site);
    struct parcel parcel;
    assembly_drop_if_cut(pool, handle_index(&pool->ledger, ticket));
    const struct pool *unopened = arrival_unopened(call->client, pool, ticket);
    int error = ticket_judge(&pool->ledger, ticket);
    if (!error && unopened) {
        struct writer keys;
        writer_init(&keys);
        fail_for_unopened(call->failure, unopened, &keys);
        call->error_fields = writer_take_fields(&keys);
        return E_NOT_OPEN;
    }
    if (!error) {
        deed_arrive(call->deed, &party, handle_index(&pool->ledger, ticket));
        error = slot_claim(&party, ticket, withdraws, &parcel);
        deed_conclude(call->deed, !error);
    }
    if (error)
        return fail_for_ticket(call->failure, error, ticket);
    arrival_conclude(call->client, parcel.handle);
    return 0;
}

static void put_only_slot(struct writer *result, uint64_t handle)
{
    put_array(result, "slots");
    grant_put_slot(result, handle, true, false);
    put_end(result);
}

int method_claim(struct call *call)
{
    uint64_t ticket = as_handle(get_object(call->args, "ticket"), "ticket", call->failure);
    bool withdraws = get_bool(call->args, "withdraw");
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    const struct deed *deed = call_begin_intent(call, 1);
    if (!deed || (!deed->done && claim(call, ticket, withdraws, site)))
        return call->failure->code;
    put_only_slot(call->result, deed->handles[0]);
    return 0;
}

static int share(struct call *call, const struct parcel *parcel, uint16_t site)
{
    uint64_t tickets[LIMIT_SHARES], own = 0;
    struct party party;
    int error = departure_party(call->client, parcel->handle, site, &party);
    if (!error) {
        deed_depart(call->deed, STEP_SHARE, &party, parcel);
        error = slot_share_by_tickets(&party, parcel, &own, tickets, call->deed->value);
    }
    return departure_conclude(call->client, call->deed, parcel->handle, error)
               ? fail_for_parcel(call->failure, error, parcel)
               : 0;
}

int method_share(struct call *call)
{

    struct parcel parcel = parcel_from_request(call->args);
    size_t count = get_uint(call->args, "count", 0, LIMIT_SHARES, 1);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct deed *deed = call_begin_intent(call, count + 1);
    if (!deed)
        return call->failure->code;
    deed->value = count;
    if (!deed->done && share(call, &parcel, site))
        return call->failure->code;
    /* After the tickets' references comes the client's own, unless it was a reader already. */
    put_only_slot(call->result, deed->references > count ? deed->handles[count] : parcel.handle);
    put_array(call->result, "tickets");
    for (size_t i = 0; i < count; i++)
        put_uint(call->result, NULL, ticket_flip(deed->handles[i]));
    put_end(call->result);
    put_damage(call->result, call->client);
    return 0;
}
