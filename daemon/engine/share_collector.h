/* Finds shared slots that have no references left, which a client's death can leave behind. It
 * rides on a scan, which comes to a pool's slots before its references; see proto/ledger/share.h
 * for why what it concludes holds while clients go on. */
#pragma once

#include "daemon/model/pool.h"

/* Collects the shared slots that have no references left, which a client's death can cause. It
 * starts zeroed, and follows a scan, which visits a pool's slots before its references.
 * proto/ledger/reference.h says why its conclusions hold while clients go on. */
struct share_collector {
    struct candidate *candidates; /* by rising index */
    size_t count;
    size_t capacity;
};

void share_collector_see(struct share_collector *collector, struct pool *pool, uint32_t index,
                         uint64_t word);
/* Frees those slots, and the collector's own memory. */
void share_collector_finish(struct share_collector *collector, struct pool *pool);
