/* A thread cache lets one thread acquire and release its slots with no locked instruction.
 *
 *   HELD -> CACHED            its thread admits the slot, in place of a release
 *   CACHED -> HELD or FREE    anyone evicts it, in whatever generation it has come to
 *
 * While a slot's word is CACHED, it names a cache, and the slot's cell there is the truth. Only
 * the cache's thread writes a cell. One store both commits a step (eviction.h) and is its evidence:
 * the slot is held if its last acquire is of a later generation than its last release.
 *
 * Idle slots may also join the cache's *batch*, once in an epoch. Their own cells then stand still,
 * and the batch's cell acquires and releases all of them in one step.
 *
 * After its barrier, an evictor swaps each cell's verdict from undecided to the slot's state, and
 * the slot's word to what the verdict says. Anyone can finish what another began, so nobody waits.
 * The thread learns from the verdict whether its last store counted, and opens the gate again only
 * once it has seen every cell evicted.
 *
 * ledger_word() evicts a cached slot that it meets, so that no other code needs to know of them.
 * Only a search for free slots passes them by, and evicts before it gives up. */
#pragma once

#include "proto/ledger/eviction.h"

#define CACHES 64
#define CACHE_CELLS 256

/* A verdict is the handle if the slot is held. These are added to a handle's index, so that no
 * other verdict passes for a handle of its cell, or is 0. */
enum {
    CELL_IDLE = 1 << HANDLE_POOL_BITS,      /* to the slot's next handle */
    CELL_UNDECIDED = 2 << HANDLE_POOL_BITS, /* to the admitted handle, which makes it unique */
};

/* Each word of a cell is a handle, plus the site, plus the gate's age for an acquire. With no site,
 * it is no evidence. In the batch's cell, the handle's place is taken by what has been added to
 * each slot's handle since it joined. The arrays go by the slot's index. */
struct cache {
    _Alignas(4096) struct gate gate;
    _Alignas(128) _Atomic uint64_t batch_acquired;
    _Atomic uint64_t batch_acquired_before;
    _Atomic uint64_t batch_released;
    _Alignas(128) _Atomic uint8_t is_in_batch[CACHE_CELLS];
    _Atomic uint64_t acquired[CACHE_CELLS];
    _Atomic uint64_t acquired_before[CACHE_CELLS];
    _Atomic uint64_t verdicts[CACHE_CELLS];
    _Atomic uint64_t released[CACHE_CELLS];
};

static_assert(sizeof(struct cache) == 12288 && offsetof(struct cache, acquired) == 512,
              "shared layout");

static inline uint32_t cache_cell_of(uint64_t handle)
{
    return (handle >> HANDLE_POOL_BITS) % CACHE_CELLS;
}

/* The caches and the circuits follow the ledger in its memory, if the pool has any. */
size_t ledger_size_with_caches(uint32_t reserve);
void ledger_attach_caches(struct ledger *ledger);
uint32_t caches_used(const struct ledger *ledger);

/* ---- For a cache's own thread ---- */

/* Returns the number of a cache that is now the context's owner's, or -1. */
int cache_claim(const struct ledger_context *context);
/* Opens the context's own cache, which must be empty. Returns false if the pool allows none now. */
bool cache_open(const struct ledger_context *context);
/* Releases a held slot without flags into its cell, which must be vacant. Returns false if the
 * slot's word has changed. The caller then looks at the gate, as after any store. */
bool cache_admit(const struct ledger_context *context, uint32_t index, uint64_t word);

/* ---- For anyone ---- */

/* Empties the caches with these bits. It makes no barrier for the context's own. */
void caches_evict(const struct ledger_context *context, uint64_t caches);
/* Empties all that may have slots, and the circuits. With `spares_busy`, it leaves those circuits
 * that seem to have no idle slot. Returns false if the pool has never had either. */
bool caches_evict_all(const struct ledger_context *context, bool spares_busy);
/* Evicts the slot whose word was found CACHED, and returns its word, which is still that only if
 * the ledger is damaged. */
uint64_t cache_settle(const struct ledger_context *context, uint32_t index, uint64_t word);

/* ---- For the daemon; these deal with the circuits too ---- */

/* Tells the open caches the time. It empties those that are too old, or were left half evicted. */
void caches_tick(const struct ledger_context *context);
/* Empties and frees the caches of a client that can no longer write them. */
void caches_free(const struct ledger_context *context, uint16_t owner);
