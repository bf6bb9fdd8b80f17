/* The ledger is a pool's bookkeeping in shared memory. This is its layout, and a process's view.
 *
 *   header | markers, top layer first | due times | records | cold records | template counters
 *
 * After the records of slots come those of references (reference.h), which have no bytes of their
 * own. Every offset follows from the pool's reserve alone. Any direct client can write all of it,
 * so nothing read from it is used as an index or a size without a bound that the reader holds.
 *
 * A handle is  generation | index | pool:12,  plus the pool's random salt in the generation's bits.
 * The index takes as many bits as the records need, and at least 12. */
#pragma once

#include <assert.h>
#include <stdatomic.h>
#include <stddef.h>

#include "proto/ledger/word.h"
#include "proto/wire/limits.h"

#define LEDGER_MAGIC UINT64_C(0x7264656c646c6f70)
#define HANDLE_POOL_BITS 12
#define POOL_IDS (1 << HANDLE_POOL_BITS)
#define NO_SLOT UINT32_MAX

#define MARKER_SHIFT 4 /* a marker covers 16 slots, or 16 markers of the layer below */
#define MARKER_LAYERS 5
#define DUE_SHIFT 10 /* a due time covers 1,024 slots */
#define REPORTER_BITS 1024
#define MOVE_COUNTERS 8
/* Bounds a loop of swaps, so that a client that scribbles on a word cannot hold the daemon there.
 */
#define SWAP_TRIES 4096

/* Each feature adds work to the direct path's two swaps. With none set, it is the fast path. */
enum {
    FEATURE_STRICT = 1 << 0,
    FEATURE_ZERO = 1 << 1,
    FEATURE_FIFO = 1 << 2,
    FEATURE_TTL = 1 << 3,
    FEATURE_QUARANTINE = 1 << 4,
    FEATURE_QUOTA = 1 << 5,
    FEATURE_CLOSED = 1 << 6,  /* being destroyed */
    FEATURE_COUNTED = 1 << 7, /* maintain `usage`; `fifo` makes the frontier no peak */
};

/* These say what the daemon could do for an acquire that finds no slot. */
enum {
    CAN_GROW = 1,
    CAN_DROP = 2, /* only drop what is queued for lossy receivers */
};

/* A gauge is a count that a killed process can leave wrong. `level` is changes:32 | value:32, so
 * that the daemon can tell that it stood still during a scan, and correct it. */
struct gauge {
    _Atomic uint64_t level;
    _Atomic uint64_t peak;
};

struct ledger_header {
    /* Every acquire and release reads this cache line, which is rarely written. */
    _Atomic uint32_t features;
    _Atomic uint32_t tick;
    _Atomic uint32_t wanted;   /* see wake.h */
    _Atomic uint32_t can_grow; /* 0, or CAN_* */
    _Atomic uint32_t ttl_ms;
    _Atomic uint32_t quarantine_ms;
    _Atomic uint32_t per_client_max;
    _Atomic uint32_t max_slots;
    _Atomic uint32_t settings_epoch;
    _Atomic uint32_t low_water; /* whoever moves the frontier to here notifies the daemon */
    _Atomic uint64_t prefault;  /* 1 + trims:32 | slots to prefault, from slot 0:32; 0: off */
    uint64_t magic;
    uint32_t version;
    uint32_t reserve;

    _Alignas(64) _Atomic uint32_t frontier; /* slots from here on have never been used */
    _Atomic uint32_t cursor;                /* where round-robin goes on */
    struct gauge usage;

    _Alignas(64) _Atomic uint32_t wake_sequence; /* the futex */
    _Atomic uint32_t sleepers;                   /* at least as many as wait on it */
    _Atomic uint32_t grow_wanted;
    _Atomic uint32_t holdings_epoch; /* changes when the daemon takes slots from a live client */
    _Atomic int64_t due;             /* no deadline is earlier; 0: there is none */
    _Atomic uint32_t reported;       /* some bit of `reporters` is set */

    /* A bit, by owner id modulo REPORTER_BITS, says that a client's journal has new findings. */
    _Alignas(64) _Atomic uint64_t reporters[REPORTER_BITS / 64];
    _Atomic uint64_t unjournaled[16]; /* by event: reports that found the journal full */
    _Atomic uint32_t offer_ttl_ms;
    _Atomic uint32_t reference_frontier; /* references from here on have never been used */
    _Atomic uint64_t waits;              /* acquires that had to wait, and have ended */
    _Atomic uint64_t waited_us;
    _Atomic uint64_t has_envelopes;  /* see envelope.h */
    _Atomic uint32_t allows_caches;  /* see cache.h */
    _Atomic uint32_t cache_frontier; /* caches from here on have never been used */
    _Atomic uint64_t barriers;       /* that evictions have made */
    _Atomic uint32_t circuit_frontier;
    uint32_t spare[3];

    /* These count the generations that were hand-offs, by owner id modulo MOVE_COUNTERS. */
    struct {
        _Alignas(64) _Atomic uint64_t count;
    } moves[MOVE_COUNTERS];
};

enum {
    ATTRIBUTE_TEMPLATE = 0xffff,
    ATTRIBUTE_PARENT = 0x10000,
};

/* A slot's marks last across holders, until its memory is given back. */
enum {
    MARK_CREATED = 1, /* a create hook has finished with it */
    MARK_POISONED = 2,
};

struct record {
    _Atomic uint64_t word;
    _Atomic uint64_t acquired[2]; /* evidence, by the generation's parity: the last two holders */
    _Atomic uint64_t tick;        /* at the latest acquire that `acquired` records */
    _Atomic uint64_t released;    /* evidence: the last release */
    _Atomic uint64_t message;     /* route:32 | length:32; once arrived, evidence of the length */
    _Atomic uint64_t tag;         /* the sender's */
    _Atomic uint64_t provenance;  /* evidence, for the generation in `message` */
};

#define MESSAGE_ARRIVED (UINT32_C(1) << 31)

/* Says who first acquired a slot that has been handed off, and who sent it last. */
struct provenance {
    actor_id origin;
    actor_id sender;
};

static inline struct provenance provenance_of(uint64_t word)
{
    return (struct provenance){(actor_id)(word >> 32), (actor_id)word};
}

static inline uint64_t provenance_word(struct provenance provenance)
{
    return (uint64_t)provenance.origin << 32 | provenance.sender;
}

/* Holds what few slots need. A direct pool that uses none of it never touches these pages. */
struct cold_record {
    _Atomic uint64_t deadline;   /* see deadline.h */
    _Atomic uint64_t parent;     /* of a part or a reference: a handle */
    _Atomic uint64_t next;       /* of a parent or a part: the next part's handle, or 0 */
    _Atomic uint32_t attributes; /* ATTRIBUTE_*, while the word has FLAG_ATTRIBUTES */
    _Atomic uint32_t revoked;    /* the last generation that was revoked; see classify.h */
    _Atomic uint64_t marks;
    _Atomic uint64_t request; /* a hash of the word and the request that the daemon granted */
    union {
        struct {                          /* of a slot */
            _Atomic uint64_t readers;     /* see reference.h */
            _Atomic uint64_t last_reader; /* evidence, if strict: the last reference's release */
        };
        struct { /* of a reference: evidence of its parent, which outlasts `parent` */
            _Atomic uint64_t last_parent_handle;
            _Atomic uint64_t last_parent; /* its index */
        };
    };
};

struct template_counters {
    struct gauge usage;
    _Atomic uint64_t acquires;
    _Atomic uint64_t failures;
    uint64_t spare[4];
};

static_assert(sizeof(struct ledger_header) == 1024, "shared layout");
static_assert(offsetof(struct ledger_header, prefault) == 40, "shared layout");
static_assert(offsetof(struct ledger_header, frontier) == 64, "shared layout");
static_assert(offsetof(struct ledger_header, usage) == 72, "shared layout");
static_assert(offsetof(struct ledger_header, due) == 144, "shared layout");
static_assert(offsetof(struct ledger_header, reporters) == 192, "shared layout");
static_assert(sizeof(struct record) == 64 && offsetof(struct record, provenance) == 56, "one line");
static_assert(sizeof(struct cold_record) == 64 && sizeof(struct template_counters) == 64,
              "one line");
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "no lock may hide in shared memory");

/* These values are fixed for a pool's life. */
struct geometry {
    uint64_t salt; /* its low bits are the pool's id */
    uint64_t stride;
    uint64_t slot_size;
    uint32_t reserve;
};

/* This is one process's private view of a ledger. */
struct ledger {
    struct ledger_header *header;
    struct record *records;
    uint64_t generation_unit; /* one generation, in a handle */
    uint64_t word_scale;      /* moves a word's generation to where a handle has it */
    uint64_t index_field;     /* the index's bits in a handle */
    uint64_t index_limit;     /* the reserve, in that place */
    uint32_t layers;
    uint8_t *data;
    struct geometry geometry;
    _Atomic uint64_t *markers[MARKER_LAYERS]; /* [0] covers slots */
    uint32_t marker_counts[MARKER_LAYERS];
    uint32_t first_reference; /* the index of the first reference's record */
    uint32_t reference_count;
    _Atomic int64_t *due;
    struct cold_record *cold_records;
    struct template_counters *template_counters;
    struct cache *caches; /* NULL if the pool has none, and then so are the next two */
    struct circuit *circuits;
    uint64_t (*settle)(const struct ledger *ledger, uint32_t index,
                       uint64_t word);    /* cache_settle() */
    _Atomic(struct envelope *) envelopes; /* NULL until they are mapped */
    _Atomic uint32_t bound;  /* searches stop here: the reserve, or the daemon's extent.high */
    int64_t clock_offset_ms; /* the daemon's clock less ours, across time namespaces */
};

size_t ledger_size(uint32_t reserve);
/* `memory` may be NULL, for a view that only converts between handles, indexes and addresses. */
void ledger_attach(struct ledger *ledger, const struct geometry *geometry, void *memory,
                   void *data);

void gauge_add(struct gauge *gauge, int32_t change);
/* Sets the value, unless the gauge has moved since its level was `seen`. */
void gauge_correct(struct gauge *gauge, uint64_t seen, uint32_t value);

static inline unsigned handle_pool(uint64_t handle)
{
    return handle & (POOL_IDS - 1);
}

/* The index may be past the reserve, so check it before use. */
static inline uint32_t handle_index(const struct ledger *ledger, uint64_t handle)
{
    return (uint32_t)((handle & ledger->index_field) >> HANDLE_POOL_BITS);
}

static inline uint64_t handle_make(const struct ledger *ledger, uint32_t index, uint64_t word)
{
    return word_generation(word) * ledger->generation_unit + ledger->geometry.salt +
           ((uint64_t)index << HANDLE_POOL_BITS);
}

static inline struct record *handle_record(const struct ledger *ledger, uint64_t handle)
{
    uint64_t offset = (handle & ledger->index_field) / (POOL_IDS / sizeof(struct record));
    return (struct record *)(void *)((char *)ledger->records + offset);
}

static inline uint8_t *ledger_slot_data(const struct ledger *ledger, uint32_t index)
{
    return ledger->data + index * ledger->geometry.stride;
}

/* State words are read and swapped seq_cst throughout. That orders a slot's bytes from one holder
 * to the next, and lets a release and a search (markers.h) or a wait (wake.h) never both miss the
 * other's write. */
static inline uint64_t ledger_raw_word(const struct ledger *ledger, uint32_t index)
{
    return atomic_load(&ledger->records[index].word);
}

/* Reads a word, after evicting the slot if it is in a thread's cache. */
static inline uint64_t ledger_word(const struct ledger *ledger, uint32_t index)
{
    uint64_t word = ledger_raw_word(ledger, index);
    if (__builtin_expect(word_state(word) == SLOT_CACHED, 0) && ledger->settle)
        return ledger->settle(ledger, index, word);
    return word;
}

static inline bool ledger_swap(const struct ledger *ledger, uint32_t index, uint64_t from,
                               uint64_t to)
{
    return atomic_compare_exchange_strong(&ledger->records[index].word, &from, to);
}

static inline uint32_t ledger_frontier(const struct ledger *ledger)
{
    uint32_t frontier = atomic_load(&ledger->header->frontier);
    uint32_t bound = atomic_load(&ledger->bound);
    return frontier < bound ? frontier : bound;
}

static inline bool ledger_is_reference(const struct ledger *ledger, uint32_t index)
{
    return index >= ledger->first_reference;
}

/* Returns the index after the last reference that has ever been used. */
static inline uint32_t ledger_references_end(const struct ledger *ledger)
{
    uint32_t used = atomic_load(&ledger->header->reference_frontier);
    return ledger->first_reference +
           (used < ledger->reference_count ? used : ledger->reference_count);
}

static inline bool ledger_has_record(const struct ledger *ledger, uint32_t index)
{
    return index < atomic_load(&ledger->bound) ||
           index - ledger->first_reference < ledger->reference_count;
}

/* Fetches a cache line for writing, which takes one transfer instead of two. It never faults. */
static inline void prefetch_to_write(const void *line)
{
#ifdef __x86_64__ /* compilers emit a plain prefetch unless they are told the processor */
    __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Prefetches the record and the first bytes of a slot that is about to change cores, together. */
static inline void ledger_prefetch(const struct ledger *ledger, uint32_t index)
{
    prefetch_to_write(&ledger->records[index]);
    if (index < ledger->geometry.reserve)
        prefetch_to_write(ledger_slot_data(ledger, index));
}

static inline void ledger_count_wait(const struct ledger *ledger, int64_t nanoseconds)
{
    atomic_fetch_add_explicit(&ledger->header->waits, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&ledger->header->waited_us, (uint64_t)nanoseconds / 1000,
                              memory_order_relaxed);
}

static inline void atomic_raise(_Atomic uint32_t *high, uint32_t value)
{
    uint32_t seen = atomic_load(high);
    while (seen < value && !atomic_compare_exchange_weak(high, &seen, value))
        continue;
}

/* These are for evidence, settings and hints, which order nothing. */
#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
/* This is for a store that publishes its thread's earlier writes. Each use names the reader. */
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)
