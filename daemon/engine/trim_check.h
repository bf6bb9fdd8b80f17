/* Finds writes after release in the slots that a trim takes from a strict pool. The worker checks
 * before their bytes go, and the loop reports what it found. */
#pragma once

#include "daemon/model/pool.h"

/* A check starts zeroed. */
struct trim_check {
    struct ledger_context context;
    struct finding_run *found;
    size_t count;
    uint64_t unlisted; /* counted, without details */
};

/* Checks a slot that this thread has just swapped from `word` to ABSENT. Any thread may call it. */
void trim_check_slot(struct trim_check *check, const struct ledger *ledger, uint32_t index,
                     uint64_t word);
/* Reports and frees what was found. Only the loop may call it. */
void trim_check_report(struct trim_check *check, struct pool *pool);
