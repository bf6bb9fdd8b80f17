#include "daemon/engine/repair.h"

#include <stdlib.h>

#include "daemon/engine/assembly.h"
#include "daemon/engine/pool_context.h"
#include "daemon/model/channel.h"
#include "daemon/model/publish.h"
#include "proto/channel/calls.h"
#include "proto/ledger/attributes.h"
#include "proto/ledger/deadline.h"
#include "proto/ledger/envelope.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"
#include "proto/ledger/wake.h"

void pool_repair_slot(struct pool *pool, uint32_t index, uint64_t word)
{
    const struct ledger *ledger = &pool->ledger;
    if (word_state(word) == SLOT_FREE && !ledger_is_reference(ledger, index))
        markers_repair(ledger, index, DAEMON_TOKEN);
    if (word_state(word) == SLOT_SHARED)
        ledger_swap(ledger, index, word, word | FLAG_MISCOUNTED);
    if (word_has_deadline(word))
        deadline_announce(ledger, index, DUE_NOW);
}

void pool_finish_repair(struct pool *pool, bool has_shared)
{
    struct ledger_context daemon = pool_context(pool, NULL, 0);
    pool->gauges_are_suspect = true;
    if (has_shared) {
        pool->shares_are_suspect = true;
        pool_schedule_sweep(pool);
    }
    wake_waiters(&daemon);
    pool_schedule(pool);
}

static bool take_back(struct pool *pool, uint32_t index, uint64_t word, enum daemon_reason reason)
{
    struct ledger_context daemon = pool_context(pool, NULL, reason);
    bool is_done = slot_take_back(&daemon, index, word, NO_DELAY);
    if (is_done)
        pool_note_taken_back(pool);
    return is_done;
}

void reply_give_up(struct pool *pool, uint32_t index)
{
    const struct ledger *ledger = &pool->ledger;
    uint64_t word = ledger_word(ledger, index);
    struct channel *channel = channel_by_id(route_channel(record_route(&ledger->records[index])));
    if (!word_is_queued(word) || !channel || channel->view.mode != MODE_SERVICE ||
        !channel_has_slot(pool, index, word))
        return;
    struct envelope envelope;
    envelope_read(ledger, handle_make(ledger, index, word), &envelope);
    uint32_t status = call_status(&channel->view, envelope.call);
    if (envelope.flags & ENVELOPE_REPLY && status != CALL_FREE && status != CALL_FAILED &&
        call_fail(&channel->view, envelope.call, status))
        channel_schedule(channel); /* which wakes the caller */
}

bool assembly_drop_if_incomplete(struct pool *pool, uint32_t index)
{
    uint64_t parts[LIMIT_PARTS], word = ledger_word(&pool->ledger, index);
    bool lost_a_part = false;
    if ((word_state(word) == SLOT_OFFERED || word_state(word) == SLOT_QUEUED) &&
        slot_attributes(&pool->ledger, index, word) & ATTRIBUTE_PARENT)
        assembly_follow(handle_make(&pool->ledger, index, word), parts, &lost_a_part);
    if (lost_a_part)
        reply_give_up(pool, index);
    return lost_a_part && take_back(pool, index, word, REASON_OPERATOR);
}

void assembly_collect(struct pool *pool, uint32_t index, uint64_t word)
{
    if (word_state(word) == SLOT_OFFERED || word_state(word) == SLOT_QUEUED)
        assembly_drop_if_incomplete(pool, index);
    if (word_state(word) != SLOT_PART || word_owner(word) != OWNER_NONE)
        return;
    uint64_t parent = load_relaxed(&pool->ledger.cold_records[index].parent);
    uint32_t at = 0;
    struct pool *home = assembly_locate(parent, &at);
    uint64_t theirs = home && !home->removed ? ledger_word(&home->ledger, at) : 0;
    /* The parent goes first, since its pool's sweep may come after this one. */
    if (word_state(theirs) <= SLOT_FREE || handle_make(&home->ledger, at, theirs) != parent ||
        assembly_drop_if_incomplete(home, at))
        take_back(pool, index, word, REASON_RECLAIMED);
}

struct candidate {
    uint32_t index;
    bool has_readers;
    uint64_t word;
    uint64_t readers;
};

static void add(struct share_collector *collector, struct pool *pool, uint32_t index, uint64_t word)
{
    if (collector->count == collector->capacity) {
        size_t capacity = 2 * collector->capacity + 16;
        if (capacity > (size_t)4 * LIMIT_REFERENCES)
            return;
        struct candidate *more = reallocarray(collector->candidates, capacity, sizeof *more);
        if (!more)
            return;
        collector->candidates = more;
        collector->capacity = capacity;
    }
    collector->candidates[collector->count++] = (struct candidate){
        index, false, word, atomic_load(&pool->ledger.cold_records[index].readers)};
}

static int by_index(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

void share_collector_see(struct share_collector *collector, struct pool *pool, uint32_t index,
                         uint64_t word)
{
    if (!ledger_is_reference(&pool->ledger, index)) {
        if (word_state(word) == SLOT_SHARED)
            add(collector, pool, index, word);
        return;
    }
    if (word_state(word) <= SLOT_FREE || !collector->count)
        return;
    struct candidate wanted = {.index = ledger_bytes_index(&pool->ledger, index)};
    struct candidate *found =
        bsearch(&wanted, collector->candidates, collector->count, sizeof wanted, by_index);
    if (found)
        found->has_readers = true;
}

void share_collector_finish(struct share_collector *collector, struct pool *pool)
{
    struct ledger_context daemon = pool_context(pool, NULL, REASON_RECLAIMED);
    for (size_t i = 0; i < collector->count; i++) {
        const struct candidate *candidate = &collector->candidates[i];
        if (!candidate->has_readers)
            share_collect(&daemon, candidate->index, candidate->word, candidate->readers);
        if (ledger_word(&pool->ledger, candidate->index) == (candidate->word | FLAG_MISCOUNTED))
            pool->shares_are_suspect = true;
    }
    free(collector->candidates);
}
