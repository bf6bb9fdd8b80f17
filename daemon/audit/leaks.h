/* Emits the events about groups of slots, and holds a bounded list of past leaks. */
#pragma once

#include "daemon/model/tally.h"

struct leak {
    struct list link;
    char pool[LIMIT_NAME + 1];
    uint64_t bytes;
    uint32_t count;
    struct fields *fields; /* all of its keys */
    void *block;           /* in the store */
};

/* The oldest leak comes first. */
extern struct list departed_leaks;

/* Slots that have been reclaimed from a client that is being reaped. */
void leaks_record(const struct slot_group *group);
/* Counts leaked slots that a tally had no room to group. */
void leaks_record_unlisted(uint64_t count);
/* A slot that its holder has given back, saying that the program had lost it. */
void leaks_record_abandoned(const struct slot_group *group);
void leaks_record_unclaimed(const struct slot_group *group);
void leaks_record_overdue(const struct slot_group *group);
void leaks_record_revoked(const struct slot_group *group, const char *reason, bool reissued);

int leak_restore(void *block, struct reader reader);
/* Empties the list, and returns how many slots it spoke of. */
uint64_t leaks_clear(void);
