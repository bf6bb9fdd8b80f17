/* The general way to slots: from the ledger where that can be done, else from the daemon; and then
 * past the pools' hooks. */
#pragma once

#include "client/src/base/site_table.h"
#include "client/src/model/pool.h"
#include "client/src/model/template.h"

/* `count` slots of one kind, or one assembly of `count` slots. */
struct wish {
    poold_pool *pool; /* of the first slot */
    const struct edition *from;
    const poold_source *sources; /* of an assembly that is not a template's; each has its pool */
    size_t count;
    bool is_assembly;
    int timeout_ms;
    int64_t deadline; /* by that timeout, from when it first had to ask or wait; else 0 */
    int ttl_ms;
    void *argument;
    bool never_blocks;
    bool is_quiet;      /* a failure is no event */
    bool growth_failed; /* and the thread's last error says why */
    uint16_t site;
    uint64_t admitted[2]; /* by position: the slots that a direct pool's quota has counted */
};

/* While a slot is on its way to the caller, its tag says this. */
enum {
    TAG_NEEDS_CREATE = 1
};

int acquire(struct wish *wish, poold_slot *out, struct origin origin);
int wish_read_options(struct wish *wish, const poold_acquire_options *options);
/* The first step of acquire(): checks the wish, and gives it its site. */
int wish_prepare(struct wish *wish, struct origin origin);
/* Gets the slots, without running hooks. */
int wish_obtain(struct wish *wish, poold_slot *out);
/* The same, if a direct pool has them idle, for a wish that has been admitted. */
bool wish_take_idle(const struct wish *wish, poold_slot *out);

/* Counts the wish against the quotas of its direct pools, until it is settled. */
int wish_admit(struct wish *wish);
void wish_settle(struct wish *wish, bool granted);
/* The pool of the slot at `position`. */
poold_pool *wish_pool(const struct wish *wish, size_t position);
