/* An acquire and a release in a thread's cache, with plain stores alone. poolclient_inline.h
 * includes this; nothing here is for programs to use. proto/ledger/cache.h in poold's source has
 * the protocol. */
#ifndef POOLCLIENT_INLINE_CACHE_H
#define POOLCLIENT_INLINE_CACHE_H

#include "poolclient_inline_ledger.h"

#ifndef POOLD_IN_LIBRARY
#pragma GCC system_header /* keeps it clear of the program's warning flags */
#endif

/* client/src/slots/thread_cache.c asserts that these are the ledger's. */
enum {
    POOLD_CELLS_ = 256,
    POOLD_CELL_IDLE_ = 1 << POOLD_POOL_BITS_,
    POOLD_CACHE_ALIGN_ = 4096,
    POOLD_ACQUIRED_BEFORE_ = POOLD_CELLS_, /* in words, from a cell's `acquired` */
    POOLD_RELEASED_ = 3 * POOLD_CELLS_
};

/* This is what has become of a step. One that is in doubt was stored, but its gate had closed. */
enum {
    POOLD_MADE_,
    POOLD_NOT_MADE_,
    POOLD_CACHE_IN_DOUBT_,
    POOLD_CIRCUIT_IN_DOUBT_,
    POOLD_NEEDS_SWAP_ /* it is not made yet, and is for the ledger */
};

/* The thread follows only private pointers, so that no other process can make it crash. */
struct poold_cell_ {
    uint64_t state; /* the handle while it is held, or the next plus POOLD_CELL_IDLE_; 0: vacant */
    void *data;
    struct poold_cell_ *next; /* of those that are idle */
    uint64_t *acquired;       /* in shared memory */
};

struct poold_cache_ {
    struct poold_cell_ cells[POOLD_CELLS_];
    struct poold_cell_ *head;
    uint64_t release_step; /* makes a handle its cell's idle state */
    poold_slot blank;      /* has the size and the tag of every slot */
    uint32_t state;        /* 0 unless the library would put a released slot into the cache */
};

/* Returns the time while the gate is open, and 0 once it is closed. Only the compiler is kept from
 * moving this before a store: an evictor's membarrier() does the rest. The fence also forces a new
 * load, which gcc would not fold into its use if it were atomic. */
POOLD_INLINE_ uint32_t poold_gate_(const uint64_t *gate)
{
    typedef uint32_t __attribute__((__may_alias__)) half;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return ((const half *)(const void *)gate)[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__];
}

/* The gate starts the page that has `acquired`, which saves a load. */
POOLD_INLINE_ const uint64_t *poold_gate_of_(const uint64_t *acquired)
{
    return (const uint64_t *)(const void *)((const char *)acquired -
                                            (uintptr_t)acquired % POOLD_CACHE_ALIGN_);
}

POOLD_INLINE_ void poold_keep_last_acquire_(uint64_t *acquired)
{
    POOLD_STORE_(acquired + POOLD_ACQUIRED_BEFORE_, POOLD_LOAD_(acquired, RELAXED), RELAXED);
}

/* Release: an evictor that sees this store sees the last acquire kept, too. */
POOLD_INLINE_ void poold_commit_acquire_(uint64_t *acquired, uint64_t word)
{
    POOLD_STORE_(acquired, word, RELEASE);
}

/* Release: the slot's next holder sees its bytes. */
POOLD_INLINE_ void poold_commit_release_(uint64_t *acquired, uint64_t word)
{
    POOLD_STORE_(acquired + POOLD_RELEASED_, word, RELEASE);
}

/* Its state is the handle only if this thread holds that from its cache. So one comparison checks
 * the pool, the slot, the generation and the owner. */
POOLD_INLINE_ struct poold_cell_ *poold_cell_of_(struct poold_cache_ *cache, poold_handle handle)
{
    return &cache->cells[handle >> POOLD_POOL_BITS_ & (POOLD_CELLS_ - 1)];
}

/* If this is in doubt, the cell is still the head, and idle. */
POOLD_INLINE_ int poold_acquire_cached_(struct poold_cache_ *cache, struct poold_cell_ *cell,
                                        poold_slot *out, uint64_t site)
{
    uint64_t *acquired = cell->acquired;
    poold_keep_last_acquire_(acquired);
    const uint64_t *gate = poold_gate_of_(acquired);
    uint32_t evidence = poold_gate_(gate) + (uint32_t)site;
    poold_handle handle = cell->state - POOLD_CELL_IDLE_;
    poold_commit_acquire_(acquired, handle + evidence);
    if (POOLD_RARELY_(!poold_gate_(gate)))
        return POOLD_CACHE_IN_DOUBT_;
    void *data = cell->data;
    cell->state = handle;
    cache->head = cell->next;
    __asm__("" : "+r"(data)); /* a vector store would delay a release's load */
    out->handle = handle;
    out->data = data;
    __builtin_memcpy(&out->size, &cache->blank.size, sizeof *out - offsetof(poold_slot, size));
    return POOLD_MADE_;
}

POOLD_INLINE_ int poold_release_cached_(struct poold_cache_ *cache, struct poold_cell_ *cell,
                                        poold_handle handle, uint64_t site)
{
    uint64_t *acquired = cell->acquired;
    poold_commit_release_(acquired, handle + site);
    if (POOLD_RARELY_(!poold_gate_(poold_gate_of_(acquired))))
        return POOLD_CACHE_IN_DOUBT_;
    cell->state = handle + cache->release_step;
    cell->next = cache->head;
    cache->head = cell;
    return POOLD_MADE_;
}

#endif
