/* The common case of an acquire and of a release, compiled into the caller: a slot in this thread's
 * cache, or else one that takes a single swap. Every other case, and every error, goes to the
 * library. poolclient.h includes this; nothing here is for programs to use. proto/ledger/cache.h in
 * poold's source has the protocol.
 *
 * Only the first checks are part of the library's ABI: a client starts with its pools by id, and a
 * pool with `sites`. A later library with another layout keeps those and the exported names, and
 * leaves `sites` all 0, so that programs built with this header call it instead. */
#ifndef POOLCLIENT_INLINE_H
#define POOLCLIENT_INLINE_H

#include "poolclient_inline_ledger.h"

#ifndef POOLD_IN_LIBRARY
#pragma GCC system_header /* keeps it clear of the program's warning flags */
#endif

/* client/src/slots/thread_cache.c asserts that these are the ledger's. */
enum {
    POOLD_CELLS_ = 256,
    POOLD_CELL_IDLE_ = 1 << POOLD_POOL_BITS_,
    POOLD_CACHES_AT_ = 262144
};

/* This is in shared memory, where anyone can evict the slot from. */
struct poold_shared_cell_ {
    uint64_t state __attribute__((__aligned__(8))), acquired, acquired_before, released;
};

/* The thread reads only this private copy, so that no other process can make it crash. */
struct poold_cell_ {
    uint64_t state; /* 0 if the cell is vacant */
    void *data;
    struct poold_cell_ *next; /* of those that are idle */
    struct poold_shared_cell_ *shared;
};

struct poold_cache_ {
    struct poold_cell_ cells[POOLD_CELLS_];
    struct poold_cell_ *head;
    const uint64_t *gate;
    uint64_t release_step; /* makes a handle its cell's idle state */
    size_t slot_size;
    /* Both are 0 unless the library would put a released slot into the cache, or a circuit. */
    uint32_t state, receives;
};

/* This thread's cache in every pool, in bytes from the first, which stays empty. */
#ifdef __GLIBC__
extern __thread uint32_t poold_cache_v2 __attribute__((__tls_model__("initial-exec")));
#else /* musl refuses that model in what dlopen() loads */
extern __thread uint32_t poold_cache_v2;
#endif
/* These do the rest of a call. `stored` is the state that it stored before it found the gate
 * closed, or 0. */
int poold_acquire_v2(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site,
                     uint64_t stored);
int poold_try_acquire_v2(poold_pool *pool, poold_slot *out, poold_site *site, uint64_t stored);
int poold_release_v2(poold_client *client, poold_handle handle, poold_site *site, uint64_t stored);

POOLD_INLINE_ struct poold_cache_ *poold_cache_of_(void *pool)
{
    return (struct poold_cache_ *)(void *)((char *)pool + POOLD_CACHES_AT_ + poold_cache_v2);
}

/* In a forked child no site is open, and the shared memory is gone. */
POOLD_INLINE_ int poold_site_is_open_(const struct poold_fast_ *pool, uint64_t id)
{
    return POOLD_LOAD_(&pool->sites[id], RELAXED);
}

/* Returns the time while the gate is open, and 0 once it is closed. Only the compiler is kept from
 * moving this before a store: an evictor's membarrier() does the rest. */
POOLD_INLINE_ uint32_t poold_gate_(const uint64_t *gate)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return (uint32_t)POOLD_LOAD_(gate, RELAXED);
}

/* The state is stored last. Release: an evictor that sees it sees the evidence too, and the next
 * holder the slot's bytes. */
POOLD_INLINE_ void poold_cell_acquire_(struct poold_cell_ *cell, poold_handle handle,
                                       uint64_t time_and_site)
{
    struct poold_shared_cell_ *shared = cell->shared;
    POOLD_STORE_(&shared->acquired_before, POOLD_LOAD_(&shared->acquired, RELAXED), RELAXED);
    POOLD_STORE_(&shared->acquired, handle + time_and_site, RELAXED);
    POOLD_STORE_(&shared->state, handle, RELEASE);
    cell->state = handle;
}

POOLD_INLINE_ void poold_cell_release_(struct poold_cell_ *cell, poold_handle handle, uint64_t idle,
                                       uint64_t site)
{
    struct poold_shared_cell_ *shared = cell->shared;
    POOLD_STORE_(&shared->released, handle + site, RELAXED);
    POOLD_STORE_(&shared->state, idle, RELEASE);
    cell->state = idle;
}

/* Its state is the handle only if this thread holds that from its cache. So one comparison checks
 * the pool, the slot, the generation and the owner. */
POOLD_INLINE_ struct poold_cell_ *poold_cell_of_(struct poold_cache_ *cache, poold_handle handle)
{
    return &cache->cells[handle >> POOLD_POOL_BITS_ & (POOLD_CELLS_ - 1)];
}

/* Returns 1 if the call is done. Otherwise it sets *stored. */
POOLD_INLINE_ int poold_acquire_fast_(poold_pool *opaque, poold_slot *out, const poold_site *site,
                                      uint64_t *stored)
{
    struct poold_fast_ *pool = (struct poold_fast_ *)(void *)opaque;
    *stored = 0;
    if (POOLD_RARELY_(!pool) || POOLD_RARELY_(!out) || POOLD_RARELY_(!site))
        return 0;
    uint64_t id = POOLD_LOAD_(&site->id, ACQUIRE); /* pairs with site_intern_cached() */
    if (POOLD_RARELY_(!poold_site_is_open_(pool, id)))
        return 0;
    struct poold_cache_ *cache = poold_cache_of_(pool);
    struct poold_cell_ *cell = cache->head;
    if (POOLD_RARELY_(!cell))
        return poold_acquire_plain_(pool, out, id);
    const uint64_t *gate = cache->gate;
    poold_handle handle = *stored = cell->state - POOLD_CELL_IDLE_;
    poold_cell_acquire_(cell, handle, (uint32_t)POOLD_LOAD_(gate, RELAXED) + id);
    if (POOLD_RARELY_(!poold_gate_(gate)))
        return 0;
    void *data = cell->data;
    size_t size = cache->slot_size;
    cache->head = cell->next;
    __asm__("" : "+r"(data), "+r"(size)); /* a vector store would delay a release's load */
    out->handle = handle;
    out->data = data;
    out->size = size;
    out->tag = 0;
    return 1;
}

/* Returns the release's result. Or it returns 1, and sets *stored. */
POOLD_INLINE_ int poold_release_fast_(poold_client *client, poold_handle handle, poold_site *site,
                                      uint64_t *stored)
{
    *stored = 0;
    if (POOLD_RARELY_(!client) || POOLD_RARELY_(!site))
        return 1;
    /* Acquire: pairs with the store that ends an open. */
    struct poold_fast_ *pool = POOLD_LOAD_(
        (struct poold_fast_ **)(void *)client + handle % (1 << POOLD_POOL_BITS_), ACQUIRE);
    uint64_t id = POOLD_LOAD_(&site->id, ACQUIRE);
    if (POOLD_RARELY_(!pool) || POOLD_RARELY_(!poold_site_is_open_(pool, id)))
        return 1;
    struct poold_cache_ *cache = poold_cache_of_(pool);
    struct poold_cell_ *cell = poold_cell_of_(cache, handle);
    if (POOLD_RARELY_(cell->state != handle)) {
        if (POOLD_RARELY_(cache->state | cache->receives |
                          POOLD_LOAD_(&pool->header->features, RELAXED)))
            return 1;
        return poold_release_plain_(pool, handle, site, id);
    }
    const uint64_t *gate = cache->gate;
    poold_cell_release_(cell, handle, *stored = handle + cache->release_step, id);
    cell->next = cache->head;
    cache->head = cell;
    return POOLD_RARELY_(!poold_gate_(gate));
}

POOLD_INLINE_ int poold_acquire_inline_(poold_pool *pool, poold_slot *out, int timeout_ms,
                                        poold_site *site)
{
    uint64_t stored;
    return POOLD_RARELY_(!poold_acquire_fast_(pool, out, site, &stored))
               ? poold_acquire_v2(pool, out, timeout_ms, site, stored)
               : 0;
}

POOLD_INLINE_ int poold_try_acquire_inline_(poold_pool *pool, poold_slot *out, poold_site *site)
{
    uint64_t stored;
    return POOLD_RARELY_(!poold_acquire_fast_(pool, out, site, &stored))
               ? poold_try_acquire_v2(pool, out, site, stored)
               : 0;
}

POOLD_INLINE_ int poold_release_inline_(poold_client *client, poold_handle handle, poold_site *site)
{
    uint64_t stored;
    int result = poold_release_fast_(client, handle, site, &stored);
    return POOLD_RARELY_(result > 0) ? poold_release_v2(client, handle, site, stored) : result;
}

#endif
