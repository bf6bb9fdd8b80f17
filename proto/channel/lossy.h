/* What is queued for a lossy receiver must not make an acquire fail. So an acquire that finds no
 * slot surveys the channels that carry its pool, drops the oldest message of the longest lossy
 * ring, and tries again. */
#pragma once

#include "proto/channel/delivery.h"

/* It starts zeroed. */
struct lossy_survey {
    struct channel_view *view; /* with `ring`: the longest ring that has a slot of the pool */
    uint32_t ring;
    uint32_t length;
    uint64_t total;         /* of all those rings' lengths */
    uint64_t least_readers; /* of any slot that was seen in them */
};

void lossy_survey_add(struct lossy_survey *survey, struct channel_view *view,
                      const struct ledger *ledger);
/* Returns false if nothing can be dropped, or if that could not free a slot because others read
 * them all too. A healthy subscriber then keeps its newest message. */
bool lossy_survey_can_free(const struct lossy_survey *survey);
