/* Events about groups of slots, and the bounded record of what departed clients leaked. */
#pragma once

#include "daemon/model/tally.h"

struct leak {
    struct list link;
    char pool[LIMIT_NAME + 1];
    uint64_t bytes;
    uint32_t count;
    struct fields *fields; /* all of its keys */
    void *stored;          /* in the store */
};

/* Oldest first. */
extern struct list departed_leaks;

/* Slots that have been reclaimed from a client that is being reaped. */
void leaks_record(const struct slot_group *group);
/* Slots of groups that a tally had no room for. */
void leaks_record_unlisted(uint64_t count);
/* A slot that its holder has given back, saying that the program had lost it. */
void leaks_record_abandoned(const struct slot_group *group);
void leaks_record_unclaimed(const struct slot_group *group);
void leaks_record_overdue(const struct slot_group *group);
void leaks_record_revoked(const struct slot_group *group, const char *reason, bool reissued);

int leak_restore(void *block, struct reader saved);
/* Returns how many slots the record spoke of. */
uint64_t leaks_clear(void);
