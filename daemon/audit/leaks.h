/* Emits the events about groups of slots, and holds a bounded list of past leaks. Equal leaks
 * share one entry. When the list is full, the oldest of the more numerous kind goes: unclaimed
 * offers, or all the others. */
#pragma once

#include "daemon/model/tally.h"

struct leak {
    struct list link;
    char pool[LIMIT_NAME + 1];
    uint64_t bytes;
    uint32_t count;
    uint32_t oldest; /* in ticks */
    uint64_t key;    /* equal for leaks that share an entry; 0 if it is from an earlier daemon */
    bool is_unclaimed;
    struct fields *fields; /* all of its keys */
    void *block;           /* in the store */
};

/* The oldest leak comes first. */
extern struct list departed_leaks;

/* Emits a leak, unclaimed or overdue event. The first two also go on the list. */
void leaks_record(enum event event, const struct slot_group *group, const char *reason);
/* Counts leaked slots that a tally had no room to group. */
void leaks_record_unlisted(uint64_t count);
void leaks_record_revoked(const struct slot_group *group, const char *reason, bool reissued);

int leak_restore(void *block, struct reader reader);
/* Empties the list, and returns how many slots it spoke of. */
uint64_t leaks_clear(void);
