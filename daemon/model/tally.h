/* A tally counts slots in groups, by pool, client, call site and state. */
#pragma once

#include "daemon/model/pool.h"

/* Slots beyond this many groups are only counted, in `left_out`. */
#define TALLY_GROUPS 65536

struct slot_group {
    struct pool *pool;
    actor_id who; /* ACTOR_NONE for slots that are nobody's */
    uint8_t state;
    bool kept;
    uint32_t count;
    uint32_t oldest;              /* in ticks */
    struct provenance provenance; /* if handed off; in transit, `who` is the sender */
    uint16_t channel;             /* that they are queued in */
    bool are_references;
};

/* A tally starts zeroed. */
struct tally {
    struct slot_group *groups;
    size_t count;
    uint32_t *table; /* of 1 + a group's position; twice as large as `capacity` */
    size_t capacity;
    uint64_t left_out;
};

/* Describes one slot that is in use, as a group with a count of 0. */
struct slot_group group_of_slot(struct pool *pool, uint32_t index, uint64_t word, uint32_t now);
/* Adds one slot, whose age is `slot->oldest`. */
void tally_add(struct tally *tally, const struct slot_group *slot);
/* Sorts the groups by bytes, biggest first. Nothing may be added afterwards. */
void tally_sort(struct tally *tally);
void tally_free(struct tally *tally);

static inline uint64_t group_bytes(const struct slot_group *group)
{
    return group->count * group->pool->settings.slot_size;
}
