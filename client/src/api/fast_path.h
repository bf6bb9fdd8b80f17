/* What fast_acquire.c and fast_release.c share. They hold the fast paths of poolclient_inline.h,
 * for callers that do not inline them and for batches. Any other case, and every error, goes to the
 * general path in slots/. */
#pragma once

#define POOLD_IN_LIBRARY
#include "client/src/model/context.h"
#include "client/src/slots/cached_batch.h"
#include "client/src/slots/circuit_end.h"
#include "proto/ledger/markers.h"
#include "proto/ledger/wake.h"

#define OUT_OF_LINE static __attribute__((noinline))
/* Starts a function on a cache line, so that its speed does not depend on the link order. */
#define HOT __attribute__((aligned(64)))

#define SAME_FIELD(ours, theirs, field) \
    (offsetof(struct ours, field) == offsetof(struct theirs, field))
static_assert(POOLD_POOL_BITS_ == HANDLE_POOL_BITS &&
                  1 << POOLD_RECORD_BITS_ == sizeof(struct record) &&
                  POOLD_MARKER_BITS_ == MARKER_SHIFT &&
                  POOLD_GENERATION_SHIFT_ == WORD_GENERATION_SHIFT && +POOLD_HELD_ == +SLOT_HELD &&
                  +POOLD_MARKER_SET_ == +MARKER_SET && +POOLD_WANTED_ == +WANTED_BY_ANY &&
                  POOLD_HINTS_ == HINT_DEPTH,
              "what programs have inlined");
static_assert(SAME_FIELD(ledger_header, poold_header_, features) &&
                  SAME_FIELD(ledger_header, poold_header_, tick) &&
                  SAME_FIELD(ledger_header, poold_header_, wanted) &&
                  SAME_FIELD(record, poold_record_, acquired) &&
                  SAME_FIELD(record, poold_record_, tick) &&
                  SAME_FIELD(record, poold_record_, released) &&
                  SAME_FIELD(hints, poold_lane_, top) &&
                  offsetof(poold_pool, lanes) == POOLD_LANES_AT_ &&
                  offsetof(poold_pool, fast) == 0 && offsetof(poold_client, pools) == 0,
              "what programs have inlined");
