/* A thread cache lets one thread acquire and release its slots with no locked instruction.
 *
 *   HELD -> CACHED            its thread admits the slot, in place of a release
 *   CACHED -> HELD or FREE    anyone evicts it, in whatever generation it has come to
 *
 * While a slot's word is CACHED, it names a cache, and the slot's cell there is the truth. Only
 * the cache's thread writes a cell. It stores the cell's state, and then loads the cache's gate.
 * If that is open, the step has happened.
 *
 * To evict, anyone closes the gate and calls membarrier(). After that, the thread's last store is
 * visible, or it will find the gate closed. The evictor then swaps each cell's verdict from
 * undecided to the cell's state, and the slot's word to what the verdict says. Anyone can finish
 * what another began, so nobody waits. The thread learns from the verdict whether its last store
 * counted, and opens the gate again only once it has seen every cell evicted.
 *
 * ledger_word() evicts a cached slot that it meets, so that no other code needs to know of them.
 * Only a search for free slots passes them by, and evicts before it gives up. */
#pragma once

#include "proto/ledger/context.h"

#define CACHES 64
#define CACHE_CELLS 256

/* A gate is  undrained:1 | epoch:31 | 0:8 | age:8 | 0:16.  The age is 0 while it is closed, and
 * otherwise 1 + the ticks since it opened, so that one load also gives the time. */
#define GATE_AGE_SHIFT 16
#define GATE_MOST_AGE 255
#define GATE_EPOCH_ONE (UINT64_C(1) << 32)
#define GATE_UNDRAINED (UINT64_C(1) << 63)

/* These are flipped in a handle's pool id, so that none passes for a handle. */
enum {
    CELL_IDLE = 1,      /* in the slot's next handle */
    CELL_UNDECIDED = 2, /* in the handle that was admitted, which makes it unique */
};

/* Evidence is the handle that it is about, plus the site, plus the gate's age for an acquire. */
struct cache_cell {
    _Atomic uint64_t state; /* the handle, while the slot is held */
    _Atomic uint64_t acquired;
    _Atomic uint64_t acquired_before;
    _Atomic uint64_t released;
};

struct cache {
    _Alignas(128) _Atomic uint64_t gate;
    _Atomic uint32_t owner; /* 0: nobody has the cache */
    _Atomic uint32_t opened_at;
    _Alignas(128) struct cache_cell cells[CACHE_CELLS]; /* by the slot's index */
    _Atomic uint64_t verdicts[CACHE_CELLS];
};

static_assert(sizeof(struct cache) == 10368 && offsetof(struct cache, cells) == 128,
              "shared layout");

/* The caches follow the ledger in its memory, unless a daemon without them made that. */
size_t ledger_size_with_caches(uint32_t reserve);
void ledger_attach_caches(struct ledger *ledger);

/* Says whether this process can evict. */
bool caches_can_evict(void);
/* A process must do this before its threads have caches. Returns false if it cannot. */
bool caches_register(void);

/* ---- For a cache's own thread ---- */

/* Returns the number of a cache that is now the context's owner's, or -1. */
int cache_claim(const struct ledger_context *context);
/* Opens the context's own cache, which must be empty. Returns false if the pool allows none now. */
bool cache_open(const struct ledger_context *context);
/* Releases a held slot without flags into its cell, which must be vacant. Returns false if the
 * slot's word has changed. The caller then looks at the gate, as after any store. */
bool cache_admit(const struct ledger_context *context, uint32_t index, uint64_t word);

static inline bool cache_is_open(const struct cache *cache)
{
    return (uint32_t)atomic_load(&cache->gate) != 0;
}

/* ---- For anyone ---- */

/* Empties the caches with these bits. It makes no barrier for the context's own. */
void caches_evict(const struct ledger_context *context, uint64_t caches);
/* Empties all that may have slots. Returns false if the pool has never had any. */
bool caches_evict_all(const struct ledger_context *context);
/* Evicts the slot whose word was found CACHED, and returns its word, which is still that only if
 * the ledger is damaged. */
uint64_t cache_settle(const struct ledger_context *context, uint32_t index, uint64_t word);

/* ---- For the daemon ---- */

/* Tells the open caches the time. It empties those that are too old, or were left half evicted. */
void caches_tick(const struct ledger_context *context);
/* Empties and frees the caches of a client that can no longer write them. */
void caches_free(const struct ledger_context *context, uint16_t owner);
