/* A snapshot says who held a pool's slots when an acquire failed. The daemon reads the report up to
 * a tick later, when a burst may be over, so the failing client takes one where that is cheap. */
#pragma once

#include "proto/ledger/ledger.h"

#define SNAPSHOT_HOLDERS 5
#define SNAPSHOT_SLOTS 16384 /* a pool with more used slots is left to the daemon */

struct snapshot_holder {
    actor_id who;
    uint32_t count; /* 0 ends the list */
    uint32_t oldest;
    uint8_t state;
    uint8_t kept;
    uint16_t spare;
};

/* This lies in a journal. Whoever swaps `pool` from 0 to SNAPSHOT_BUSY owns the rest, and publishes
 * it by storing the pool's id. The daemon copies it, and stores 0. */
struct snapshot {
    _Atomic uint64_t pool;
    struct snapshot_holder holders[SNAPSHOT_HOLDERS]; /* biggest first */
};

static_assert(sizeof(struct snapshot) == 88, "shared layout");

/* Does nothing while the previous snapshot is unread. */
void snapshot_take(struct snapshot *snapshot, const struct ledger *ledger);
/* Returns the pool's id, or 0 if there is no snapshot. */
unsigned snapshot_collect(struct snapshot *snapshot, struct snapshot_holder out[SNAPSHOT_HOLDERS]);
