#include "daemon/engine/expiry.h"

#include <stdlib.h>

#include "daemon/audit/leaks.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/pool_context.h"
#include "daemon/engine/scan.h"
#include "daemon/model/attachment.h"
#include "daemon/model/keeper.h"
#include "daemon/model/owners.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/release.h"

#define CHUNK (UINT32_C(1) << DUE_SHIFT)
#define KEEPER_COST 1024 /* of looking for a keeper, in records */

struct expiry {
    struct scan scan;
    int64_t now;
    uint64_t keeper; /* the one that was looked for last */
    bool keeper_has_gone;
};

bool expiry_revoke(struct pool *pool, uint32_t index, uint64_t word, enum daemon_reason reason,
                   bool reuse)
{
    struct ledger_context daemon = pool_context(pool, NULL, reason);
    if (reuse)
        attachments_note_lost_slot(owners_find(word_owner(word)), pool,
                                   slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT);
    if (reuse && !slot_take_back(&daemon, index, word, NO_DELAY))
        return false;
    if (!reuse && !slot_revoke(&daemon, index, word))
        return false;
    if (!reuse && slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT)
        assembly_revoke(handle_make(&pool->ledger, index, word));
    pool_note_taken_back(pool);
    return true;
}

/* Moves the scan on to the next chunk that is due, and resets its due time before it is read. */
static void skip_to_due_chunk(struct scan *scan, struct pool *pool)
{
    const struct expiry *expiry = container_of(scan, struct expiry, scan);
    for (; scan->from < scan->to; scan->from += CHUNK) {
        _Atomic int64_t *due = &pool->ledger.due[scan->from >> DUE_SHIFT];
        int64_t time = atomic_load(due);
        if (time && time <= expiry->now) {
            atomic_store(due, 0);
            return;
        }
        if (time)
            due_lower(&pool->ledger.header->due, time);
    }
}

static void enter(struct scan *scan, struct pool *pool)
{
    container_of(scan, struct expiry, scan)->now = clock_ms();
    atomic_store(&pool->ledger.header->due, 0);
    /* This is read after the reset, so a slot past it has yet to announce its deadline. */
    scan->to = ledger_frontier(&pool->ledger);
    skip_to_due_chunk(scan, pool);
}

static void enter_references(struct scan *scan, struct pool *pool)
{
    scan->to = (scan->to + CHUNK - 1) / CHUNK * CHUNK;
    skip_to_due_chunk(scan, pool);
}

static void visit(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)word;
    /* The last chunk may have come into use since, so it is read to its end. */
    if (index + 1 == scan->to && (index + 1) % CHUNK && index + 1 < ledger_frontier(&pool->ledger))
        scan->to++;
    if ((index + 1) % CHUNK == 0)
        skip_to_due_chunk(scan, pool);
}

/* A ticket that ends with its keeper is no leak: that is what it was tied for. */
static void check_keeper(struct expiry *expiry, struct pool *pool, uint32_t index, uint64_t word,
                         uint64_t keeper)
{
    if (keeper != expiry->keeper) {
        expiry->keeper = keeper;
        expiry->keeper_has_gone = keeper_has_gone(keeper);
        expiry->scan.budget -= KEEPER_COST;
    }
    struct ledger_context daemon = pool_context(pool, NULL, REASON_EXPIRED);
    if (!expiry->keeper_has_gone || !slot_take_back(&daemon, index, word, NO_DELAY))
        deadline_announce(&pool->ledger, index, expiry->now + KEEPER_CHECK_MS);
}

static bool expire(struct scan *scan, struct pool *pool, uint32_t index, uint64_t word)
{
    if (!word_has_deadline(word))
        return false;
    struct expiry *expiry = container_of(scan, struct expiry, scan);
    uint64_t keeper = slot_keeper(&pool->ledger, index, word);
    if (keeper) {
        check_keeper(expiry, pool, index, word, keeper);
        return false;
    }
    int64_t now = expiry->now;
    int64_t later = slot_claim_deadline(&pool->ledger, index, word, now);
    if (!later) {
        struct ledger_context daemon = pool_context(pool, NULL, REASON_EXPIRED);
        if (word_state(word) == SLOT_OFFERED && slot_take_back(&daemon, index, word, NO_DELAY))
            return true;
        if (word_state(word) != SLOT_HELD && word_state(word) != SLOT_OFFERED &&
            slot_end_delay(&daemon, index, word))
            return false;
        if (word_state(word) == SLOT_HELD &&
            expiry_revoke(pool, index, word, REASON_EXPIRED, pool->settings.reuse_on_expiry))
            return true;
    }
    deadline_announce(&pool->ledger, index, later ? later : now + 1);
    return false;
}

static void done(struct scan *scan)
{
    struct pool *pool = scan->pools[0];
    for (size_t i = 0; i < scan->tally.count; i++) {
        const struct slot_group *group = &scan->tally.groups[i];
        if (group->state == SLOT_OFFERED)
            leaks_record(EVENT_UNCLAIMED, group, "unclaimed");
        else
            leaks_record_revoked(group, "expired", pool->settings.reuse_on_expiry);
    }
    pool->expiring = false;
    /* Use the timer, so that a ledger that always says "due" cannot starve the loop's clients. */
    int64_t due = atomic_load(&pool->ledger.header->due);
    if (due)
        pool_schedule_at(pool, due);
    free(container_of(scan, struct expiry, scan));
}

void expiry_run_if_due(struct pool *pool)
{
    int64_t due = atomic_load(&pool->ledger.header->due);
    if (!due || pool->expiring)
        return;
    int64_t now = clock_ms();
    struct expiry *expiry = due <= now ? calloc(1, sizeof *expiry) : NULL;
    if (!expiry || !scan_add(&expiry->scan, pool)) {
        free(expiry);
        pool_schedule_at(pool, due > now ? due : now + TICK_MS);
        return;
    }
    expiry->scan.enter = enter;
    expiry->scan.enter_references = enter_references;
    expiry->scan.visit = visit;
    expiry->scan.select = expire;
    expiry->scan.done = done;
    pool->expiring = true;
    scan_start(&expiry->scan, JOBS_URGENT);
}
