/* Slots counted by pool, client, site and state. */
#pragma once

#include "daemon/model/pool.h"

/* More groups than this are only counted, in `left_out`. */
#define TALLY_GROUPS 65536

struct slot_group {
    struct pool *pool;
    actor_id who; /* ACTOR_NONE for slots that are nobody's */
    uint8_t state;
    bool kept;
    uint32_t count;
    uint32_t oldest; /* in ticks */
    struct provenance
        provenance;   /* of slots that were handed on; in transit, `who` is the sender */
    uint16_t channel; /* that they are queued in */
    bool are_references;
};

/* Zero it to begin. */
struct tally {
    struct slot_group *groups;
    size_t count;
    uint32_t *table; /* of 1 + a group's position; twice as large as `capacity` */
    size_t capacity;
    uint64_t left_out;
};

/* One slot that is in use, as a group with no count. */
struct slot_group group_of_slot(struct pool *pool, uint32_t index, uint64_t word, uint32_t now);
/* Adds one slot, whose age is `slot->oldest`. */
void tally_add(struct tally *tally, const struct slot_group *slot);
/* Biggest first. Nothing may be added afterwards. */
void tally_sort(struct tally *tally);
void tally_free(struct tally *tally);

static inline uint64_t group_bytes(const struct slot_group *group)
{
    return group->count * group->pool->settings.slot_size;
}
