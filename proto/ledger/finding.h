/* A finding is one misuse, overrun or failed acquire, with its evidence as it stood at that moment.
 * The library files findings in its journal, and the daemon turns them into audit events. */
#pragma once

#include "proto/ledger/ledger.h"
#include "proto/wire/errors.h"

/* These say what the evidence about a bad release cannot settle. */
enum {
    DOUBT_SHARED = 1,  /* the slot was shared, and the caller may have released a reference to it */
    DOUBT_REVOKED = 2, /* the handle may have been revoked, and not released */
};

struct finding {
    uint64_t handle; /* of an exhaustion: the pool's id alone */
    /* By event, this is the offset of the damage, the ticks for which a returned slot was held,
     * DOUBT_* bits, or the slots that an exhaustion wanted, perhaps with DETAIL_OVER_QUOTA. */
    uint64_t detail;
    actor_id acquired;
    actor_id released;
    union {
        actor_id holder;
        actor_id last_reader; /* of damage to a slot that was shared */
    };
    uint16_t site; /* of the call that found it */
    uint16_t event;
    struct provenance provenance; /* if it has one, `acquired` is where it was received */
};

#define DETAIL_OVER_QUOTA (UINT64_C(1) << 32)

static_assert(sizeof(struct finding) == 40, "shared layout");

/* Returns a hash that is equal for findings whose reports would differ only in their slot. */
uint64_t finding_key(const struct finding *finding);
