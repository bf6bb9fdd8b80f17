#include "daemon/engine/expiry.h"

#include <stdlib.h>

#include "daemon/audit/leaks.h"
#include "daemon/engine/assembly.h"
#include "daemon/engine/counting_scan.h"
#include "daemon/engine/pool_context.h"
#include "daemon/model/publish.h"
#include "proto/base/clock.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/release.h"

#define CHUNK (UINT32_C(1) << DUE_SHIFT)

struct expiry {
    struct counting_scan counting;
    int64_t now;
};

bool expiry_revoke(struct pool *pool, uint32_t index, uint64_t word, enum daemon_reason reason,
                   bool reuse)
{
    struct ledger_context daemon = pool_context(pool, NULL, reason);
    bool done =
        reuse ? slot_take_back(&daemon, index, word, NO_DELAY) : slot_revoke(&daemon, index, word);
    if (done && !reuse && slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT)
        assembly_revoke(handle_make(&pool->ledger, index, word));
    if (done)
        pool_note_taken_back(pool);
    return done;
}

/* Moves the scan on to the next chunk that is due, and resets its due time before it is read. */
static void skip_to_due_chunk(struct expiry *expiry, struct pool *pool)
{
    struct scan *scan = &expiry->counting.scan;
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

static void enter(struct counting_scan *counting, struct pool *pool)
{
    struct expiry *expiry = container_of(counting, struct expiry, counting);
    expiry->now = clock_ms();
    atomic_store(&pool->ledger.header->due, 0);
    /* This is read after the reset, so a slot past it has yet to announce its deadline. */
    counting->scan.to = ledger_frontier(&pool->ledger);
    skip_to_due_chunk(expiry, pool);
}

static void enter_references(struct scan *scan, struct pool *pool)
{
    scan->to = (scan->to + CHUNK - 1) / CHUNK * CHUNK;
    skip_to_due_chunk(container_of(scan, struct expiry, counting.scan), pool);
}

static void look(struct counting_scan *counting, struct pool *pool, uint32_t index, uint64_t word)
{
    (void)word;
    /* The last chunk may have come into use since, so it is read to its end. */
    if (index + 1 == counting->scan.to && (index + 1) % CHUNK &&
        index + 1 < ledger_frontier(&pool->ledger))
        counting->scan.to++;
    if ((index + 1) % CHUNK == 0)
        skip_to_due_chunk(container_of(counting, struct expiry, counting), pool);
}

static bool expire(struct counting_scan *counting, struct pool *pool, uint32_t index, uint64_t word,
                   uint32_t age)
{
    (void)age;
    if (!word_has_deadline(word))
        return false;
    int64_t now = container_of(counting, struct expiry, counting)->now;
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

static void done(struct counting_scan *counting)
{
    struct pool *pool = counting->scan.pools[0];
    for (size_t i = 0; i < counting->tally.count; i++) {
        const struct slot_group *group = &counting->tally.groups[i];
        if (group->state == SLOT_OFFERED)
            leaks_record_unclaimed(group);
        else
            leaks_record_revoked(group, "expired", pool->settings.reuse_on_expiry);
    }
    pool->expiring = false;
    /* Use the timer, so that a ledger that always says "due" cannot starve the loop's clients. */
    int64_t due = atomic_load(&pool->ledger.header->due);
    if (due)
        pool_schedule_at(pool, due);
    counting_scan_free(counting);
    free(container_of(counting, struct expiry, counting));
}

void expiry_run_if_due(struct pool *pool)
{
    int64_t due = atomic_load(&pool->ledger.header->due);
    if (!due || pool->expiring)
        return;
    int64_t now = clock_ms();
    struct expiry *expiry = due <= now ? calloc(1, sizeof *expiry) : NULL;
    if (!expiry || !scan_add(&expiry->counting.scan, pool)) {
        free(expiry);
        pool_schedule_at(pool, due > now ? due : now + TICK_MS);
        return;
    }
    expiry->counting.enter = enter;
    expiry->counting.scan.enter_references = enter_references;
    expiry->counting.look = look;
    expiry->counting.select = expire;
    expiry->counting.done = done;
    pool->expiring = true;
    counting_scan_start(&expiry->counting, JOBS_URGENT);
}
