#include "daemon/model/tally.h"

#include <stdlib.h>

#include "proto/base/hash.h"
#include "proto/channel/channel.h"
#include "proto/ledger/classify.h"

struct slot_group group_of_slot(struct pool *pool, uint32_t index, uint64_t word, uint32_t now)
{
    const struct ledger *ledger = &pool->ledger;
    const struct record *record = &ledger->records[index];
    unsigned state = word_is_queued(word) ? SLOT_QUEUED : word_state(word);
    struct slot_group slot = {
        .pool = pool,
        .who = slot_holder(ledger, index, word),
        .state = (uint8_t)state,
        .kept = state == SLOT_HELD && word & FLAG_KEPT,
        .oldest = slot_age(ledger, index, word, now),
        .provenance = slot_provenance(record, word_generation(word)),
        .channel = (uint16_t)(state == SLOT_QUEUED ? route_channel(record_route(record)) : 0),
        .are_references = ledger_is_reference(ledger, index),
    };
    if (word_is_in_transit(word)) {
        slot.who = evidence_actor(atomic_load(&record->released), word_generation(word));
        slot.provenance = (struct provenance){
            .origin = actor_owner(slot.who) ? provenance_of(atomic_load(&record->provenance)).origin
                                            : ACTOR_NONE};
    }
    return slot;
}

/* Groups whose 64-bit hashes agree are taken to be the same. */
static uint64_t key_of(const struct slot_group *group)
{
    uint64_t key = (uint64_t)group->who << 32 | (uint64_t)group->pool->id << 20 |
                   (uint64_t)group->channel << 8 | (uint64_t)group->state << 2 |
                   (uint64_t)group->are_references << 1 | group->kept;
    return group->provenance.origin ? hash_add(hash_add(0, key), provenance_word(group->provenance))
                                    : key;
}

static uint32_t *cell_for(const struct tally *tally, uint64_t key)
{
    size_t mask = 2 * tally->capacity - 1;
    size_t at = hash_add(0, key) & mask;
    while (tally->table[at] && key_of(&tally->groups[tally->table[at] - 1]) != key)
        at = (at + 1) & mask;
    return &tally->table[at];
}

static bool enlarge(struct tally *tally)
{
    size_t capacity = tally->capacity ? 4 * tally->capacity : 16;
    if (capacity > TALLY_GROUPS)
        return false;
    struct slot_group *groups = reallocarray(tally->groups, capacity, sizeof *groups);
    if (!groups)
        return false;
    tally->groups = groups;
    uint32_t *table = calloc(2 * capacity, sizeof *table);
    if (!table)
        return false;
    free(tally->table);
    tally->table = table;
    tally->capacity = capacity;
    for (size_t i = 0; i < tally->count; i++)
        *cell_for(tally, key_of(&groups[i])) = (uint32_t)i + 1;
    return true;
}

void tally_add(struct tally *tally, const struct slot_group *slot)
{
    uint64_t key = key_of(slot);
    uint32_t position = tally->capacity ? *cell_for(tally, key) : 0;
    if (position) {
        struct slot_group *group = &tally->groups[position - 1];
        group->count++;
        if (slot->oldest > group->oldest)
            group->oldest = slot->oldest;
    } else if (tally->count < tally->capacity || enlarge(tally)) {
        tally->groups[tally->count] = *slot;
        tally->groups[tally->count++].count = 1;
        *cell_for(tally, key) = (uint32_t)tally->count;
    } else {
        tally->left_out++;
    }
}

static int biggest_first(const void *left, const void *right)
{
    const struct slot_group *a = left, *b = right;
    if (group_bytes(a) != group_bytes(b))
        return group_bytes(a) < group_bytes(b) ? 1 : -1;
    return (key_of(a) > key_of(b)) - (key_of(a) < key_of(b));
}

void tally_sort(struct tally *tally)
{
    if (tally->count)
        qsort(tally->groups, tally->count, sizeof *tally->groups, biggest_first);
}

void tally_free(struct tally *tally)
{
    free(tally->groups);
    free(tally->table);
    *tally = (struct tally){0};
}
