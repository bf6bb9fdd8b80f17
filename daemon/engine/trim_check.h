/* Writes after release in the slots that a trim takes from a strict pool. The worker looks before
 * their bytes go, and the loop reports what it found. */
#pragma once

#include "daemon/model/pool.h"

/* Starts zeroed. */
struct trim_check {
    struct damaged *found;
    size_t count;
    uint64_t unlisted; /* counted, without details */
};

/* On any thread, for a slot that it has just swapped from `word` to ABSENT. */
void trim_check_slot(struct trim_check *damage, const struct ledger *ledger, uint32_t index,
                     uint64_t word);
/* On the loop. Frees what was found. */
void trim_check_report(struct trim_check *damage, struct pool *pool);
