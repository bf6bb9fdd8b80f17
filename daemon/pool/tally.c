#include "daemon/pool/tally.h"

#include <stdlib.h>

#include "proto/hash.h"

static uint64_t key_of(const struct group *group)
{
    return (uint64_t)group->who << 32 | (uint64_t)group->pool->id << 16 |
           (uint64_t)group->state << 1 | group->kept;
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
    struct group *groups =
        capacity <= TALLY_GROUPS ? reallocarray(tally->groups, capacity, sizeof *groups) : NULL;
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

void tally_add(struct tally *tally, const struct group *slot)
{
    uint64_t key = key_of(slot);
    uint32_t position = tally->capacity ? *cell_for(tally, key) : 0;
    if (position) {
        struct group *group = &tally->groups[position - 1];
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
    const struct group *a = left, *b = right;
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
