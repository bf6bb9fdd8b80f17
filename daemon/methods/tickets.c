/* offer, claim and share. */
#include <inttypes.h>

#include "daemon/audit/findings.h"
#include "daemon/methods/methods.h"
#include "daemon/pool/arrival.h"
#include "daemon/pool/grant.h"
#include "daemon/pool/service.h"
#include "proto/share.h"

int method_offer(struct call *call)
{
    struct parcel parcel = parcel_from_request(call->args);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct party party;
    uint64_t ticket = 0;
    if (call->failure->code)
        return call->failure->code;
    int error = departure_party(call->client, parcel.handle, site, &party);
    if (!error)
        error = slot_offer(&party, &parcel, &ticket);
    if (departure_conclude(call->client, parcel.handle, error))
        return fail_for_parcel(call->failure, error, &parcel);
    put_uint(call->result, "ticket", ticket);
    put_damage(call->result, call->client);
    return 0;
}

static int fail_for_ticket(struct failure *failure, int error, uint64_t ticket)
{
    return fail(failure, error, "ticket %" PRIu64 ": %s", ticket, ticket_error_text(error));
}

int method_claim(struct call *call)
{
    uint64_t ticket = as_handle(get_object(call->args, "ticket"), "ticket", call->failure);
    bool withdraws = get_bool(call->args, "withdraw");
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct pool *pool = pool_of_handle(ticket);
    if (call->failure->code)
        return call->failure->code;
    if (!pool || pool->removed)
        return fail_for_ticket(call->failure, E_INVALID, ticket);

    struct party party = pool_party(pool, call->client, site);
    struct parcel parcel;
    const struct pool *unopened = arrival_unopened(call->client, pool, ticket);
    int error = ticket_judge(&pool->ledger, ticket);
    if (!error && unopened) {
        struct writer keys;
        writer_init(&keys);
        fail_for_unopened(call->failure, unopened, &keys);
        call->error_fields = writer_take_fields(&keys);
        return E_NOT_OPEN;
    }
    if (error || (error = slot_claim(&party, ticket, withdraws, &parcel)))
        return fail_for_ticket(call->failure, error, ticket);
    arrival_conclude(call->client, parcel.handle);
    put_array(call->result, "slots");
    grant_put_slot(call->result, parcel.handle, true, false);
    put_end(call->result);
    return 0;
}

int method_share(struct call *call)
{
    uint64_t tickets[LIMIT_SHARES] = {0}, own = 0;
    struct parcel parcel = parcel_from_request(call->args);
    size_t count = get_uint(call->args, "count", 0, LIMIT_SHARES, 1);
    uint16_t site = sites_from_request(&call->client->sites, call->args);
    struct party party;
    if (call->failure->code)
        return call->failure->code;
    int error = departure_party(call->client, parcel.handle, site, &party);
    if (!error)
        error = slot_share_by_tickets(&party, &parcel, &own, tickets, count);
    if (departure_conclude(call->client, parcel.handle, error))
        return fail_for_parcel(call->failure, error, &parcel);

    put_array(call->result, "slots");
    grant_put_slot(call->result, own, true, false);
    put_end(call->result);
    put_array(call->result, "tickets");
    for (size_t i = 0; i < count; i++)
        put_uint(call->result, NULL, tickets[i]);
    put_end(call->result);
    put_damage(call->result, call->client);
    return 0;
}
