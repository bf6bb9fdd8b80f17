/* Holds the table of pools. Saves each in the store, and schedules its work for the engine.
 *
 * A pool that is removed loses its name at once. It retains its id and its memory until the last
 * reference goes. Every attachment, template, scan and worker holds one. */
#pragma once

#include <uv.h>

#include "daemon/base/memory.h"
#include "daemon/config/pool_settings.h"
#include "daemon/store/fd_store.h"
#include "daemon/store/store.h"
#include "proto/base/list.h"
#include "proto/ledger/context.h"
#include "proto/ledger/markers.h"

#define DAEMON_TOKEN marker_token(OWNER_DAEMON, 1)
#define WORKER_TOKEN marker_token(OWNER_DAEMON, 2)

/* Says which slots have memory. The daemon trusts this, whatever the ledger says. */
struct extent {
    uint64_t *present; /* a bit for each slot below `high` */
    uint32_t high;     /* no slot from here on has ever had memory */
    uint32_t end;      /* no slot from here on has memory now */
    uint32_t dense;    /* every slot below this has memory */
    uint32_t count;
    uint32_t trims;
    uint32_t changes;
    uint64_t bytes; /* of the slots' pages, and what a running growth will add */
    bool resizing;  /* a worker is changing the pool; see engine/resize.h */
};

/* No trim takes this idle slot until the next acquire, because a poold_try_acquire() has found no
 * slot and will try again. */
struct spared_slot {
    bool is_active;
    uint32_t index; /* of the slot that a growth for it adds first */
    uint64_t generation;
    uint64_t acquires; /* of the pool, at the last sweep that spared the slot */
};

/* This is the state of engine/sizing.h. */
struct sizing {
    struct spared_slot spared;
    struct list requests;
    bool awaits_budget;
    uint64_t had_no_idle_in; /* the attempt in which it had nothing to give to another pool */
    int64_t failed_at;
    struct failure *failure; /* of the last growth, if that failed */
};

/* This is the state of engine/wait_queue.h. */
struct wait_queue {
    struct list waiters;
    uint32_t length;
    uint64_t arrival_number; /* of its first waiter: the lower, the older */
    uint64_t demand;         /* slots, of all waiters */
    int64_t deadline;        /* none is earlier */
};

/* Lists the free slots of a brokered `fifo` pool, in the order of their release. */
struct fifo_queue {
    uint32_t *slots;
    uint32_t capacity;
    uint32_t first;
    uint32_t count;
};

/* This is the state of engine/sweep.h. */
struct sweep_state {
    bool running;
    bool is_emptying; /* an ephemeral pool, before it is removed */
    int64_t due;
    int64_t active_at; /* when the pool was last seen in use */
    uint64_t acquires; /* the pool's count at that time */
    uint64_t opens;    /* the pool's when the running sweep began; 0 if it had a user then */
};

/* This is the state of engine/strays.h. */
struct stray_state {
    int64_t due;
    uint64_t opens;  /* the pool's, at the last check */
    bool is_checked; /* that check came after the last client had gone */
};

/* This is the state of leases.h. */
struct ready_lease {
    uint64_t number; /* 0 if there is none */
    int fd;
    bool is_wanted;
};

/* These counts live in the store, and are changed in place. */
struct pool_totals {
    uint64_t serial;
    uint32_t id;
    uint32_t peak;
    uint64_t growths;
    uint64_t acquires;     /* the generations' sum less the hand-offs, at the last scan */
    uint64_t uncounted;    /* generations that were no acquire */
    uint64_t warned_depth; /* of its channels together, at the last warning */
    int64_t exhausted_at;
    uint32_t high, count, dense, trims; /* of its extent */
    uint32_t is_resizing;               /* if set, only `high` can be trusted */
    uint32_t spare[35];
    uint64_t over_quota; /* of the `exhausted` events, those for per_client_max */
    uint64_t events[STORED_EVENT_COUNTS];
};

static_assert(sizeof(struct pool_totals) == 480, "stored format");

/* These are the results of the last scan that had `updates_counters`. */
struct pool_counters {
    uint32_t references;
    uint32_t oldest_hold;                  /* in ticks; slots that are kept do not count */
    uint32_t states[SLOT_STATE_COUNT + 1]; /* the last is "damaged" */
};

struct pool {
    struct ledger ledger;
    struct list link;
    unsigned refs;
    uint16_t id;
    uint64_t serial;
    char name[LIMIT_NAME + 1];
    struct pool_settings settings;
    uint64_t in_file[POOL_KEY_COUNT]; /* the config file's values, by config_keys_get() */
    uid_t creator;                    /* who created it at run time, or NO_USER */
    bool from_file;
    bool ephemeral;
    bool starting; /* its first slots are being committed */
    bool closing;  /* being destroyed */
    bool removed;
    bool is_counted;          /* see FEATURE_COUNTED */
    bool has_caches;          /* its ledger has room for them; see caches.h */
    bool has_lossy_receivers; /* see engine/lossy.h */
    bool gauges_are_suspect;
    bool shares_are_suspect; /* see FLAG_MISCOUNTED */

    void *block; /* in the store */
    struct pool_totals *totals;
    struct memory slots;
    struct memory ledger_memory;
    struct memory envelope_memory; /* only if ledger.envelopes is set */
    struct list attachments;
    uint32_t attachment_count;
    uint32_t clients_that_cannot_evict; /* of those that are direct */
    uint32_t user_count;                /* of those, the ones that do more than receive its slots */
    uint64_t opens;
    unsigned pins;
    struct ready_lease ready_leases[2]; /* for writing, and read-only */

    struct extent extent;
    struct sizing sizing;
    struct wait_queue queue;
    struct fifo_queue fifo;
    struct sweep_state sweep;
    struct stray_state strays;
    struct pool_counters counters;
    struct list in_schedule;
    uv_timer_t timer;
    int64_t timer_at;
    bool expiring;
    struct list exhaustions; /* see engine/exhaustion.h */
    struct hints *hints;
    uv_work_t disposal;
};

/* Lists the pools that are not removed, in the order of their creation. */
extern struct list live_pools;

/* Returns the id for a new pool, or 0 if the daemon has no room for one with these settings. */
unsigned pool_choose_id(const struct pool_settings *settings, struct failure *failure);
/* Returns a pool with no memory. The caller frees it with free() unless it gets registered. */
struct pool *pool_new(const char *name, unsigned id, const struct pool_settings *settings,
                      struct failure *failure);
/* Adds the pool to the table, which holds its first reference. It must have its memory. */
void pool_register(struct pool *pool, uint64_t salt);
/* Takes the pool out of `live_pools`. It retains its id until the last reference goes. */
void pool_unregister(struct pool *pool);
struct pool *pool_ref(struct pool *pool);
void pool_unref(struct pool *pool);

/* These return NULL if there is no such pool. Only pool_by_id() finds a removed one. */
struct pool *pool_by_name(const char *name);
struct pool *pool_by_id(unsigned id);
int pool_fail_unknown(const char *name, struct failure *failure);
struct pool *context_pool(const struct ledger_context *context);

/* These two are as of the last scan that updated the counters. */
uint64_t pool_acquires(const struct pool *pool);
uint32_t pool_in_use(const struct pool *pool);
/* Returns the sum of every pool's extent.bytes. */
uint64_t pools_committed_bytes(void);
/* Changes extent.bytes, and the sum with it. */
void pool_set_committed_bytes(struct pool *pool, uint64_t bytes);

/* Has the engine look at the pool before the loop next sleeps, never from inside the caller. */
void pool_schedule(struct pool *pool);
/* Schedules the pool at `time`, or earlier. */
void pool_schedule_at(struct pool *pool, int64_t time);
/* Has the pool swept at the next tick. */
void pool_schedule_sweep(struct pool *pool);
/* Schedules the pools that may be waiting for memory. Call it when the budget may have room. */
void pools_schedule_for_budget(void);
/* Removes the first scheduled pool from the schedule and returns it, or NULL. */
struct pool *pool_take_scheduled(void);

/* Stores a new pool, with its totals and its descriptors. */
int pool_store(struct pool *pool, struct failure *failure);
/* Updates the stored pool. Call it after a change to its settings or its state. */
void pool_save(struct pool *pool);

/* Returns the fd store's number for the pool's slots. Its ledger has the next number. */
static inline unsigned pool_fd_number(const struct pool *pool)
{
    return STORED_FD_POOLS + 2u * pool->id;
}
