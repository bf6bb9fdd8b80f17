/* Serves `reclaim`, with which an operator takes slots back from live clients. The slots of dead
 * clients are taken back by engine/reaper.c. */
#include <inttypes.h>
#include <string.h>

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/audit/leaks.h"
#include "daemon/engine/expiry.h"
#include "daemon/methods/arguments.h"
#include "daemon/methods/methods.h"
#include "daemon/methods/query.h"
#include "daemon/model/owners.h"

#define HOLDERS_LISTED 200

struct reclaiming {
    struct query query;
    char client[NAME_ARGUMENT_SIZE]; /* empty: any */
    uint64_t older_than_ms;
    bool dry_run;
    bool force;
    bool one_pool;
    uint16_t last_owner; /* the owner seen last, and below, whether it matched */
    bool last_matched;
};

static bool is_wanted(struct reclaiming *reclaiming, uint16_t owner)
{
    if (owner != reclaiming->last_owner) {
        const struct client *client = owners_find(owner);
        reclaiming->last_owner = owner;
        reclaiming->last_matched =
            client && client_matches(client->id, client_name(client), reclaiming->client);
    }
    return !*reclaiming->client || reclaiming->last_matched;
}

static bool take_back(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    struct reclaiming *reclaiming = query_of(scan);
    unsigned state = word_state(word);
    if ((state != SLOT_HELD && (state != SLOT_REVOKED || !reclaiming->force)) ||
        !age_surely_reaches(scan->age, reclaiming->older_than_ms) ||
        !is_wanted(reclaiming, word_owner(word)))
        return false;
    /* A holder that is stopped while still writing the record would spoil it for the next one. */
    uint64_t generation = word_generation(word);
    bool reuses =
        reclaiming->force &&
        evidence_is_about(atomic_load(&pool->ledger.records[index].acquired[generation & 1]),
                          generation);
    if (state == SLOT_REVOKED && !reuses)
        return false;
    return reclaiming->dry_run || expiry_revoke(pool, index, word, REASON_OPERATOR, reuses);
}

static void done(struct scan *scan)
{
    struct reclaiming *reclaiming = query_of(scan);
    const struct tally *tally = &scan->tally;
    uint64_t count = tally->left_out;
    for (size_t i = 0; i < tally->count; i++) {
        count += tally->groups[i].count;
        if (!reclaiming->dry_run && tally->groups[i].state == SLOT_HELD)
            leaks_record_revoked(&tally->groups[i], "operator", reclaiming->force);
    }
    if (!reclaiming->dry_run)
        audit_admin(reclaiming->query.pending.client, reclaiming->one_pool ? scan->pools[0] : NULL,
                    "reclaim", "%" PRIu64 " slots%s%s%s", count,
                    *reclaiming->client ? " of client " : "", reclaiming->client,
                    reclaiming->force ? ", by force" : "");

    struct writer *reply = &reclaiming->query.reply;
    put_uint(reply, "count", count);
    put_bool(reply, "dry_run", reclaiming->dry_run);
    put_bool(reply, "forced", reclaiming->force);
    put_holders(reply, "holders", tally, HOLDERS_LISTED);
    query_reply(scan);
}

static bool client_exists(const char *wanted)
{
    list_for_each(struct client, client, &present_clients, link)
        if (client_matches(client->id, client_name(client), wanted))
            return true;
    return false;
}

int method_reclaim(struct call *call)
{
    char client[NAME_ARGUMENT_SIZE] = "";
    get_text(call->args, "client", client, sizeof client);
    uint64_t older_than_ms = get_uint(call->args, "older_than_ms", 0, INT64_MAX, 0);
    bool dry_run = get_bool(call->args, "dry_run");
    bool force = get_bool(call->args, "force");
    bool one_pool = get_object(call->args, "pool");
    if (!call->failure->code && !one_pool && !*client)
        return fail(call->failure, E_INVALID, "give \"pool\", \"client\" or both");
    if (!call->failure->code && *client && !client_exists(client))
        return fail(call->failure, E_NOT_FOUND, "no client has the name or id \"%s\"", client);
    struct reclaiming *reclaiming = query_new_for_argument(call, sizeof *reclaiming);
    if (!reclaiming)
        return call->failure->code;
    memcpy(reclaiming->client, client, sizeof client);
    reclaiming->older_than_ms = older_than_ms;
    reclaiming->dry_run = dry_run;
    reclaiming->force = force;
    reclaiming->one_pool = one_pool;
    reclaiming->query.scan.select = take_back;
    return query_start(&reclaiming->query, done, JOBS_ORDINARY);
}
