#include "daemon/engine/share_collector.h"

#include <stdlib.h>

#include "daemon/engine/pool_context.h"
#include "proto/ledger/reference.h"
#include "proto/ledger/release.h"

struct candidate {
    uint32_t index;
    bool is_read;
    uint64_t word;
    uint64_t readers;
};

static void add(struct share_collector *collector, struct pool *pool, uint32_t index, uint64_t word)
{
    if (collector->count == collector->capacity) {
        size_t capacity = 2 * collector->capacity + 16;
        struct candidate *more = capacity <= (size_t)4 * LIMIT_REFERENCES
                                     ? reallocarray(collector->candidates, capacity, sizeof *more)
                                     : NULL;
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
        found->is_read = true;
}

void share_collector_finish(struct share_collector *collector, struct pool *pool)
{
    struct ledger_context daemon = pool_context(pool, NULL, REASON_RECLAIMED);
    for (size_t i = 0; i < collector->count; i++) {
        const struct candidate *candidate = &collector->candidates[i];
        if (!candidate->is_read)
            share_collect(&daemon, candidate->index, candidate->word, candidate->readers);
        if (ledger_word(&pool->ledger, candidate->index) == (candidate->word | FLAG_MISCOUNTED))
            pool->shares_are_suspect = true;
    }
    free(collector->candidates);
}
