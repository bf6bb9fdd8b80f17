#include "daemon/audit/findings.h"

#include "daemon/audit/actor.h"
#include "daemon/audit/audit.h"
#include "daemon/base/bitmap.h"
#include "daemon/engine/depths.h"
#include "daemon/engine/exhaustion.h"
#include "daemon/model/attachment.h"
#include "proto/base/clock.h"
#include "proto/base/hash.h"

static bool clients_may_report(unsigned event)
{
    return event >= EVENT_RETURNED && event <= EVENT_EXHAUSTED;
}

static bool is_damage(const struct finding *finding)
{
    return finding->event == EVENT_OVERRUN || finding->event == EVENT_WRITE_AFTER_RELEASE;
}

void put_evidence(struct writer *writer, const struct finding *finding)
{
    bool was_handed_on = finding->journey.sender || trace_is_handed(finding->acquired);
    if (trace_is_handed(finding->released))
        put_bool(writer, "handed_on", true);
    put_trace_as(writer, "acquired", was_handed_on ? finding->journey.origin : finding->acquired);
    put_trace_as(writer, "sent", finding->journey.sender);
    put_trace_as(writer, "received", was_handed_on ? finding->acquired : TRACE_NONE);
    put_trace_as(writer, "released", finding->released);
    if (is_damage(finding))
        put_trace_as(writer, "last_reader", finding->last_reader);
    else
        put_trace_as(writer, "holder", finding->holder);
}

void findings_record(struct pool *pool, struct client *client, const struct finding *finding,
                     uint64_t count)
{
    bool has_slot = pool && finding->event != EVENT_INVALID_RELEASE;
    struct event_draft draft = {
        .event = finding->event,
        .pool = pool,
        .client = client,
        .site = client ? finding->site : 0,
        .slot = has_slot ? shown_index(pool, finding->handle) : NO_SLOT,
        .count = count,
        .key = hash_add(pool ? finding_key(finding) : finding->site, client ? client->id : 0),
    };
    audit_count(draft.event, pool, count);
    if (audit_fold(draft.key, count))
        return;

    struct writer keys;
    audit_begin(&draft, &keys);
    put_decimal(&keys, "handle", finding->handle);
    if (draft.event == EVENT_RETURNED)
        put_uint(&keys, "held_ms", (uint64_t)(uint32_t)finding->detail * TICK_MS);
    if (is_damage(finding))
        put_uint(&keys, "offset", (uint32_t)finding->detail);
    if (draft.event == EVENT_DOUBLE_RELEASE && finding->detail & DOUBT_SHARED)
        put_bool(&keys, "shared", true);
    if (draft.event == EVENT_STALE_RELEASE && finding->detail & DOUBT_REVOKED)
        put_bool(&keys, "maybe_revoked", true);
    put_evidence(&keys, finding);
    audit_tell(&draft, &keys);
}

void findings_record_for(struct pool *pool, struct client *client, const struct finding *finding)
{
    if (client && is_damage(finding) &&
        client->damage_count < sizeof client->damage / sizeof *client->damage) {
        client->damage[client->damage_count].handle = finding->handle;
        client->damage[client->damage_count++].event = finding->event;
    }
    findings_record(pool, client, finding, 1);
}

void put_damage(struct writer *reply, struct client *client)
{
    if (!client->damage_count)
        return;
    put_array(reply, "damage");
    for (unsigned i = 0; i < client->damage_count; i++) {
        put_map(reply, NULL);
        put_text(reply, "event", event_name(client->damage[i].event));
        put_uint(reply, "handle", client->damage[i].handle);
        put_end(reply);
    }
    put_end(reply);
    client->damage_count = 0;
}

void findings_collect_journal(struct client *client)
{
    struct journal_entry entries[JOURNAL_REPORTS];
    struct snapshot_holder holders[SNAPSHOT_HOLDERS];
    struct journal *journal = client->sites.journal;
    if (!journal)
        return;
    size_t count = journal_drain(journal, entries);
    unsigned snapshot_of = snapshot_collect(&journal->snapshot, holders);
    for (size_t i = 0; i < count; i++) {
        const struct finding *finding = &entries[i].finding;
        struct pool *pool = pool_by_id(handle_pool(finding->handle));
        /* A client speaks only of the pools that it has. */
        if (!pool || !member_find(client, pool) || !clients_may_report(finding->event) ||
            !entries[i].count)
            continue;
        if (finding->event == EVENT_EXHAUSTED)
            exhaustion_record(pool, client, finding->site,
                              (struct shortage){(uint32_t)finding->detail,
                                                (finding->detail & DETAIL_OVER_QUOTA) != 0},
                              entries[i].count, snapshot_of == pool->id ? holders : NULL);
        else
            findings_record(pool, client, finding, entries[i].count);
    }
}

static void collect_overflow(struct pool *pool)
{
    for (unsigned event = 0; event < EVENT_COUNT; event++) {
        _Atomic uint64_t *counter = &pool->ledger.header->unjournaled[event];
        uint64_t count = clients_may_report(event) ? (uint32_t)atomic_exchange(counter, 0) : 0;
        struct event_draft draft = {event, pool, .slot = NO_SLOT, .count = count,
                                    .key = hash_add(pool->serial, (uint64_t)event << 56)};
        struct writer keys;
        audit_count(event, pool, count);
        if (!count || audit_fold(draft.key, count))
            continue;
        audit_begin(&draft, &keys);
        put_bool(&keys, "overflow", true);
        audit_tell(&draft, &keys);
    }
}

void findings_collect(struct pool *pool)
{
    struct ledger_header *header = pool->ledger.header;
    if (!atomic_load(&header->reported))
        return;
    /* In the opposite order to journal_file(). */
    uint64_t reporters[REPORTER_BITS / 64];
    atomic_store(&header->reported, 0);
    for (size_t i = 0; i < REPORTER_BITS / 64; i++)
        reporters[i] = atomic_exchange(&header->reporters[i], 0);
    list_for_each(struct member, member, &pool->members, in_pool)
        if (member->direct && bit_is_set(reporters, member->client->owner % REPORTER_BITS))
            findings_collect_journal(member->client);
    collect_overflow(pool);
}

void findings_collect_all(void)
{
    depths_check();
    list_for_each(struct pool, pool, &live_pools, link)
        findings_collect(pool);
}
