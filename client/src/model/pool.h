/* A pool that a client has open, and which of its slots the client holds. The client updates the
 * ledger of a *direct* pool itself, and asks the daemon for everything in a *brokered* one. */
#pragma once

#include "client/src/base/site_table.h"
#include "client/src/base/slot_descriptor.h"
#include "client/src/model/asan.h"
#include "client/src/model/client.h"
#include "client/src/model/payload.h"
#include "proto/ledger/hints.h"
#include "proto/ledger/quota.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Copies an argument to the stack, for the slow path. That costs a fast path one store, where
 * keeping it in a register would cost a push and a pop. */
#define SET_ASIDE(argument) __typeof__(argument) volatile aside_##argument = (argument)

/* How a client holds a handle. In `held`, this takes the place of the handle's pool id. */
enum {
    HELD_SLOT = 1,
    HELD_PARENT = 2,
    HELD_REFERENCE = 4,
};

struct poold_pool {
    struct poold_fast_ fast; /* what the inline headers read */
    struct ledger ledger;    /* in a brokered pool it only computes handles and addresses */

    poold_client *client;
    struct list in_client;
    unsigned opens; /* the program's, less its closes */
    _Atomic unsigned pending_acquires;
    _Atomic uint32_t interrupts; /* see struct wait */
    bool is_retained;            /* it stays open until the daemon removes it; see open.h */
    uint64_t source_uses; /* the library's reasons to acquire from it: templates, its size class */
    struct retirement retirement;
    _Atomic bool is_retired; /* see retire.h */
    _Atomic bool is_lent;    /* the program has this pointer without an open, so it stays valid */
    _Atomic bool may_cache;  /* the process has registered for barriers */
    bool is_direct;
    bool is_read_only;
    bool is_strict;
    uint16_t id;
    char name[LIMIT_NAME + 1];
    struct payload payload;
    struct slot_descriptor for_reading, for_writing;
    struct address_range *range;
    struct asan_tracker *asan; /* NULL without ASan */
    poold_hooks hooks;
    _Atomic uint64_t prefaulted; /* see ledger_header.prefault */
    _Atomic uint32_t touched;    /* brokered: the high-water mark of the slots that it has had */
    _Atomic uint32_t touched_references; /* the same for references */
    _Atomic uint64_t *held;              /* brokered: the handles that the client holds, by index */

    pthread_mutex_t quota_lock; /* taken only while the pool has a per_client_max */
    struct quota quota;

    /* If it is a size class: the smallest size that it serves, as of a catalog epoch. */
    bool is_class;
    _Atomic(poold_pool *) next_class;
    _Atomic uint64_t class_from;
    _Atomic uint64_t class_epoch;

    /* Until the client writes the pool, its threads leave their hints here, where the fast paths do
     * not look: those hand out a slot without making it writable. */
    struct hints readers_hints;

    _Alignas(ANY_PAGE) struct hints lanes[LANES];
    _Alignas(ANY_PAGE) struct pool_thread threads[LANES];
};

static inline struct hints *pool_lane(poold_pool *pool, uint32_t offset)
{
    return (struct hints *)(void *)((char *)pool->lanes + offset);
}

static inline struct pool_thread *pool_own(poold_pool *pool)
{
    return (struct pool_thread *)(void *)poold_thread_of_(pool);
}

static inline uint32_t pool_index_of_bytes(const poold_pool *pool, const void *data)
{
    return (uint32_t)((size_t)((const uint8_t *)data - pool->ledger.data) /
                      pool->ledger.geometry.stride);
}

static inline bool pool_allows_fast_path(const poold_pool *pool, const poold_site *site)
{
    return pool && site && poold_lane_v1 && poold_is_plain_(&pool->fast, site_cached_id(site));
}

/* This is enough for a step in a cache or a circuit, whose gate is closed if the pool has features.
 */
static inline bool pool_allows_site(const poold_pool *pool, const poold_site *site)
{
    return pool && site && poold_site_is_open_(&pool->fast, site_cached_id(site));
}

static inline int pool_check(const poold_pool *pool)
{
    if (!pool)
        return error_set(E_INVALID, "the pool is NULL");
    if (load_relaxed(&pool->is_retired))
        return error_format(E_NOT_FOUND, "pool \"%s\" has been destroyed", pool->name);
    return client_check(pool->client);
}

/* Returns NULL unless the handle names a direct pool that the client has open. */
static inline poold_pool *handle_direct_pool(poold_client *client, poold_handle handle)
{
    poold_pool *pool = client->pools[handle_pool(handle)];
    return pool && pool->is_direct ? pool : NULL;
}

/* Says whether this client itself counts the handle against per_client_max. */
static inline bool pool_quota_counts(const poold_pool *pool, poold_handle handle)
{
    return pool->is_direct && load_relaxed(&pool->ledger.header->features) & FEATURE_QUOTA &&
           !ledger_is_reference(&pool->ledger, handle_index(&pool->ledger, handle));
}

/* Returns NULL if the pointer is in none of the client's pools. */
poold_pool *pool_by_pointer(poold_client *client, const void *pointer);

void pool_begin_exchange(poold_pool *pool, struct exchange *exchange, const char *method);
/* Tells the daemon that a retained pool is needed less than it was. Needs the catalog lock. */
void pool_report_use(poold_pool *pool);
/* Faults in the slots that `word`, the ledger's `prefault`, has added since the last call. */
void pool_prefault(poold_pool *pool, uint64_t word);

/* Makes a slot accessible (payload.h), and the committed ones that follow it, up to a limit. */
void pool_reach_slot(poold_pool *pool, uint32_t index);
/* Makes a direct pool's committed slots accessible, from the reach up to the next gap. */
void pool_reach_committed(poold_pool *pool);
/* Makes the whole pool writable for good, unless it is open read-only. */
void pool_allow_writing(poold_pool *pool);
/* Like pool_enter_slot(), but a client that only reads the pool can then write just this slot, and
 * only until it next gets a reference to it. The slot must be the client's already. Returns false
 * if the pool is open read-only, so that it stays unwritable. */
bool pool_make_writable(poold_pool *pool, uint32_t index);

/* Does not work for a brokered pool's references, since only the daemon knows their slots. */
poold_slot pool_slot(const poold_pool *pool, poold_handle handle);
/* Call when the client gets a slot, before touching it. It makes the pool writable, prefaults
 * the slot, and tells ASan. */
void pool_enter_slot(poold_pool *pool, uint32_t index);
/* Does the same for a reference to the slot at `index`, but write-protects it where it can. */
void pool_enter_reference(poold_pool *pool, poold_handle handle, uint32_t index);
/* Returns HELD_* if this client holds the handle, as far as it can tell; else 0. */
unsigned pool_held_as(const poold_pool *pool, poold_handle handle);
/* Returns the handle under which this client holds that record, or 0. Parts do not count. */
poold_handle pool_held_at(const poold_pool *pool, uint32_t index);
/* Returns the first record from `index` on that could be this client's, or NO_SLOT. */
uint32_t pool_next_used(const poold_pool *pool, uint32_t index);
/* Enters a slot or reference that the daemon has granted. `held_as` is HELD_*, or 0 for a part. */
void pool_enter_granted(poold_pool *pool, const poold_slot *slot, unsigned held_as);
