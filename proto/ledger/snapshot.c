#include "proto/ledger/snapshot.h"

#include <string.h>

#include "proto/ledger/classify.h"

#define SNAPSHOT_BUSY UINT64_MAX
#define GROUPS 64

/* Adds a slot to its group. Returns false if there are too many groups. */
static bool add(struct snapshot_holder groups[GROUPS], struct snapshot_holder slot)
{
    for (size_t i = 0; i < GROUPS; i++) {
        struct snapshot_holder *group = &groups[i];
        if (!group->count)
            *group = slot;
        if (group->who != slot.who || group->state != slot.state || group->kept != slot.kept)
            continue;
        group->count++;
        group->oldest = slot.oldest > group->oldest ? slot.oldest : group->oldest;
        /* The groups stay sorted as they grow, which also puts the likeliest match first. */
        for (; i > 0 && groups[i].count > groups[i - 1].count; i--) {
            struct snapshot_holder bigger = groups[i];
            groups[i] = groups[i - 1];
            groups[i - 1] = bigger;
        }
        return true;
    }
    return false;
}

static bool tally(const struct ledger *ledger, uint32_t end, struct snapshot_holder groups[GROUPS])
{
    uint32_t now = load_relaxed(&ledger->header->tick);
    for (uint32_t index = 0; index < end; index++) {
        uint64_t word = ledger_word(ledger, index);
        if (word_is_in_transit(word))
            return false; /* only the daemon knows the channels and the readers */
        if (word_state(word) > SLOT_FREE &&
            !add(groups, (struct snapshot_holder){.who = slot_holder(ledger, index, word),
                                                  .oldest = slot_age(ledger, index, word, now),
                                                  .state = (uint8_t)word_state(word),
                                                  .kept = word_state(word) == SLOT_HELD &&
                                                          word & FLAG_KEPT}))
            return false;
    }
    return true;
}

void snapshot_take(struct snapshot *snapshot, const struct ledger *ledger)
{
    uint32_t end = ledger_frontier(ledger);
    uint64_t empty = 0;
    if (end > SNAPSHOT_SLOTS || atomic_load(&snapshot->pool) ||
        !atomic_compare_exchange_strong(&snapshot->pool, &empty, SNAPSHOT_BUSY))
        return;
    struct snapshot_holder groups[GROUPS] = {0};
    if (!tally(ledger, end, groups))
        groups[0].count = 0;
    memcpy(snapshot->holders, groups, sizeof snapshot->holders);
    atomic_store(&snapshot->pool, handle_pool(ledger->geometry.salt));
}

unsigned snapshot_collect(struct snapshot *snapshot, struct snapshot_holder out[SNAPSHOT_HOLDERS])
{
    uint64_t pool = atomic_load(&snapshot->pool);
    if (pool == 0 || pool == SNAPSHOT_BUSY)
        return 0;
    memcpy(out, snapshot->holders, sizeof snapshot->holders);
    atomic_store(&snapshot->pool, 0);
    return out[0].count ? handle_pool(pool) : 0;
}
