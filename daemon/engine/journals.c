#include "daemon/engine/journals.h"

#include "daemon/audit/audit.h"
#include "daemon/audit/findings.h"
#include "daemon/base/bitmap.h"
#include "daemon/engine/channel_depths.h"
#include "daemon/engine/exhaustion.h"
#include "daemon/model/attachment.h"
#include "proto/base/hash.h"

static bool clients_may_report(unsigned event)
{
    return event >= EVENT_RETURNED && event <= EVENT_EXHAUSTED;
}

void journals_collect_client(struct client *client)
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
        /* A client may report only on the pools that it has open. */
        if (!pool || !attachment_find(client, pool) || !clients_may_report(finding->event) ||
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
        if (!clients_may_report(event))
            continue;
        uint64_t count = (uint32_t)atomic_exchange(&pool->ledger.header->unjournaled[event], 0);
        struct event_draft draft = {event, pool, .slot = NO_SLOT, .count = count,
                                    .key = hash_add(pool->serial, (uint64_t)event << 56)};
        struct writer keys;
        audit_count(event, pool, count);
        if (!count || audit_coalesce(draft.key, count))
            continue;
        audit_begin(&draft, &keys);
        put_bool(&keys, "overflow", true);
        audit_emit(&draft, &keys);
    }
}

void journals_collect(struct pool *pool)
{
    struct ledger_header *header = pool->ledger.header;
    if (!atomic_load(&header->reported))
        return;
    /* The flags are cleared in the opposite order to that in which journal_file() sets them. */
    uint64_t reporters[REPORTER_BITS / 64];
    atomic_store(&header->reported, 0);
    for (size_t i = 0; i < REPORTER_BITS / 64; i++)
        reporters[i] = atomic_exchange(&header->reporters[i], 0);
    list_for_each(struct attachment, attachment, &pool->attachments, in_pool)
        if (attachment->direct && bit_is_set(reporters, attachment->client->owner % REPORTER_BITS))
            journals_collect_client(attachment->client);
    collect_overflow(pool);
}

void journals_collect_all(void)
{
    depths_check();
    list_for_each(struct pool, pool, &live_pools, link)
        journals_collect(pool);
}
