/* A pool: its memory, its ledger and its settings, and the table of all pools.
 *
 * A pool that is removed loses its name at once. It keeps its id and its memory's descriptors until
 * the last reference goes, which every member, scan and worker holds. */
#pragma once

#include <uv.h>

#include "daemon/base/memory.h"
#include "daemon/config/pool_settings.h"
#include "daemon/store/fd_store.h"
#include "daemon/store/store.h"
#include "proto/base/list.h"
#include "proto/ledger/context.h"
#include "proto/ledger/markers.h"

struct client;

#define DAEMON_TOKEN marker_token(OWNER_DAEMON, 1)
#define WORKER_TOKEN marker_token(OWNER_DAEMON, 2)

/* Which slots have memory. This is the daemon's own knowledge, whatever the ledger says. */
struct extent {
    uint64_t *present; /* a bit for each slot below `high` */
    uint32_t high;     /* no slot from here on has ever had memory */
    uint32_t end;      /* none from here on has any now */
    uint32_t dense;    /* all below this have */
    uint32_t count;
    uint32_t trims;
    uint32_t changes;
    uint64_t bytes; /* as the kernel counts them, and what a running growth will add */
    bool resizing;  /* a worker has the pool; see resize.h */
};

/* An idle slot that no trim takes until the next acquire, since a poold_try_acquire() has found
 * none and will be back. */
struct spared_slot {
    bool is_active;
    uint32_t index; /* of the slot that a growth for it adds first */
    uint64_t generation;
    uint64_t acquires; /* of the pool, by the last census that found it standing */
};

/* See sizing.h. */
struct sizing {
    struct spared_slot spared;
    struct list requests;
    bool awaits_budget;
    uint64_t had_no_idle_in; /* the attempt in which it had nothing to give to another pool */
    int64_t failed_at;
    struct failure *failure; /* of the last growth, if that failed */
};

/* See waiters.h. */
struct queue {
    struct list waiters;
    uint32_t length;
    uint64_t arrival_number; /* of its first waiter: the lower, the older */
    uint64_t demand;         /* slots, of all waiters */
    int64_t deadline;        /* none is earlier */
};

/* The slots of a brokered `fifo` pool, in the order of their release. */
struct fifo_queue {
    uint32_t *slots;
    uint32_t capacity;
    uint32_t first;
    uint32_t count;
};

/* See sweep.h. */
struct sweep_state {
    bool running;
    int64_t due;
    int64_t active_at; /* when the pool was last seen in use */
    uint64_t acquires; /* as they stood then */
    uint64_t joins;    /* when the running sweep began */
};

/* In the store, and changed in place. */
struct pool_totals {
    uint64_t serial;
    uint32_t id;
    uint32_t peak;
    uint64_t growths;
    uint64_t acquires;     /* the generations' sum less the hand-offs, at the last census */
    uint64_t uncounted;    /* generations that were no acquire */
    uint64_t warned_depth; /* of its channels together, at the last warning */
    int64_t exhausted_at;
    uint32_t high, count, dense, trims; /* of its extent */
    uint32_t is_resizing;               /* so only `high` can be trusted */
    uint32_t spare[35];
    uint64_t over_quota; /* of the `exhausted` events, those for per_client_max */
    uint64_t events[STORED_EVENT_COUNTS];
};

static_assert(sizeof(struct pool_totals) == 480, "stored format");

/* At the last census. */
struct counters {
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
    uint64_t in_file[POOL_KEY_COUNT]; /* what the file last said, as config_keys_get() has it */
    uid_t creator;                    /* who made it at run time, or NO_USER */
    bool from_file;
    bool ephemeral;
    bool starting; /* its first slots are being committed */
    bool closing;  /* being destroyed */
    bool removed;
    bool is_counted; /* see FEATURE_COUNTED */
    bool gauges_are_suspect;
    bool shares_are_suspect; /* see FLAG_MISCOUNTED */

    void *stored; /* in the store */
    struct pool_totals *totals;
    struct memory slots;
    struct memory ledger_memory;
    struct list attachments;
    uint32_t attachment_count;
    uint64_t joins;
    unsigned pins;

    struct extent extent;
    struct sizing sizing;
    struct queue queue;
    struct fifo_queue fifo;
    struct sweep_state sweep;
    struct counters counters;
    struct list in_schedule;
    uv_timer_t timer;
    int64_t timer_at;
    bool expiring;
    struct list exhaustions; /* see exhaustion.h */
    struct hints *hints;
};

/* In the order of their making. */
extern struct list live_pools;

/* The id for a new pool, or 0 if the daemon has no room for one with these settings. */
unsigned pool_choose_id(const struct pool_settings *settings, struct failure *failure);
/* A pool with no memory. The caller frees it with free() unless it gets registered. */
struct pool *pool_new(const char *name, unsigned id, const struct pool_settings *settings,
                      struct failure *failure);
/* Call once it has its memory. */
void pool_register(struct pool *pool, uint64_t salt);
/* Takes it out of `live_pools`. It keeps its id until the last reference goes. */
void pool_unregister(struct pool *pool);
struct pool *pool_ref(struct pool *pool);
void pool_unref(struct pool *pool);

/* NULL if there is none. */
struct pool *pool_by_name(const char *name);
/* Finds a removed pool too. */
struct pool *pool_by_id(unsigned id);
int pool_fail_unknown(const char *name, struct failure *failure);

/* At the last census. */
uint64_t pool_acquires(const struct pool *pool);
/* The sum of every pool's extent.bytes. */
uint64_t pools_committed_bytes(void);
/* Changes extent.bytes, and the sum with it. */
void pool_set_committed_bytes(struct pool *pool, uint64_t bytes);
/* Has the engine look at the pool before the loop next sleeps, never from inside the caller. */
void pool_schedule(struct pool *pool);
/* Pokes it at `time`, or earlier. */
void pool_schedule_at(struct pool *pool, int64_t time);
/* Removes the first scheduled pool from the schedule and returns it, or NULL. */
struct pool *pool_take_scheduled(void);
/* Schedules the pools that may be waiting for memory. Call it when the budget may have room. */
void pools_schedule_for_budget(void);
/* Has the pool swept at the next tick. */
void pool_schedule_sweep(struct pool *pool);
/* At the last census that updated the counters. */
uint32_t pool_in_use(const struct pool *pool);

/* The number under which the fd store has its slots. Its ledger has the next one. */
static inline unsigned pool_fd_number(const struct pool *pool)
{
    return STORED_FD_POOLS + 2u * pool->id;
}

struct pool *context_pool(const struct ledger_context *context);
