/* The common cases of an acquire and of a release, compiled into the caller: a slot in this
 * thread's cache, or in its circuit, or else one that takes a single swap. Every other case, and
 * every error, goes to the library. poolclient.h includes this; nothing here is for programs to
 * use.
 *
 * Only the first checks are part of the library's ABI: a client starts with its pools by id, and a
 * pool with `sites`. A later library with another layout keeps those and the exported names, and
 * leaves `sites` all 0, so that programs built with this header call it instead. */
#ifndef POOLCLIENT_INLINE_H
#define POOLCLIENT_INLINE_H

#include "poolclient_inline_circuit.h"

#ifndef POOLD_IN_LIBRARY
#pragma GCC system_header /* keeps it clear of the program's warning flags */
#endif

enum {
    POOLD_THREADS_AT_ = 262144
};

/* This is what one thread has to itself in a pool. */
struct poold_thread_ {
    struct poold_cache_ cache;
    struct poold_circuit_ circuit;
};

/* Where that is in every pool, in bytes from the first, which stays empty. */
#ifdef __GLIBC__
extern __thread size_t poold_thread_v2 __attribute__((__tls_model__("initial-exec")));
#else /* musl refuses that model in what dlopen() loads */
extern __thread size_t poold_thread_v2;
#endif
/* These do the rest of a call. `step` is what has become of its inlined step. */
int poold_acquire_v2(poold_pool *pool, poold_slot *out, int timeout_ms, poold_site *site, int step);
int poold_try_acquire_v2(poold_pool *pool, poold_slot *out, poold_site *site, int step);
int poold_release_v2(poold_client *client, poold_handle handle, poold_site *site, int step);

POOLD_INLINE_ struct poold_thread_ *poold_thread_of_(void *pool)
{
    char *moved = (char *)pool + poold_thread_v2;
    __asm__("" : "+r"(moved)); /* or gcc would add the parts up again for each field */
    return (struct poold_thread_ *)(void *)(moved + POOLD_THREADS_AT_);
}

POOLD_INLINE_ uint64_t poold_site_id_(const poold_site *site)
{
    uint64_t id = POOLD_LOAD_(&site->id, ACQUIRE); /* pairs with site_intern_cached() */
    __asm__("" : "+r"(id));                        /* or gcc would keep it in two widths */
    return id;
}

/* The library's own functions pass 0 for `may_swap`, and make the swap in another, so that the
 * other paths need not save registers. */

POOLD_INLINE_ int poold_acquire_fast_(poold_pool *opaque, poold_slot *out, const poold_site *site,
                                      int may_swap)
{
    struct poold_fast_ *pool = (struct poold_fast_ *)(void *)opaque;
    if (POOLD_RARELY_(!site))
        return POOLD_NOT_MADE_;
    uint64_t id = poold_site_id_(site);
    if (POOLD_RARELY_(!pool) || POOLD_RARELY_(!poold_site_is_open_(pool, id)) ||
        POOLD_RARELY_(!out))
        return POOLD_NOT_MADE_;
    struct poold_thread_ *own = poold_thread_of_(pool);
    struct poold_cell_ *cell = own->cache.head;
    if (!POOLD_RARELY_(!cell))
        return poold_acquire_cached_(&own->cache, cell, out, id);
    if (own->circuit.sending.way)
        return poold_acquire_circuit_(pool, &own->circuit, out, id);
    if (!may_swap)
        return POOLD_NEEDS_SWAP_;
    return poold_acquire_plain_(pool, out, id) ? POOLD_MADE_ : POOLD_NOT_MADE_;
}

/* This may also return the release's error. */
POOLD_INLINE_ int poold_release_fast_(poold_client *client, poold_handle handle, poold_site *site,
                                      int may_swap)
{
    if (POOLD_RARELY_(!client) || POOLD_RARELY_(!site))
        return POOLD_NOT_MADE_;
    /* Acquire: pairs with the store that ends an open. */
    struct poold_fast_ *pool = POOLD_LOAD_(
        (struct poold_fast_ **)(void *)client + handle % (1 << POOLD_POOL_BITS_), ACQUIRE);
    uint64_t id = poold_site_id_(site);
    if (POOLD_RARELY_(!pool) || POOLD_RARELY_(!poold_site_is_open_(pool, id)))
        return POOLD_NOT_MADE_;
    struct poold_thread_ *own = poold_thread_of_(pool);
    struct poold_cell_ *cell = poold_cell_of_(&own->cache, handle);
    if (!POOLD_RARELY_(cell->state != handle))
        return poold_release_cached_(&own->cache, cell, handle, id);
    if (own->circuit.receiving.way)
        return poold_release_circuit_(&own->circuit.receiving, handle, id);
    if (POOLD_RARELY_(own->cache.state | POOLD_LOAD_(&pool->header->features, RELAXED)))
        return POOLD_NOT_MADE_;
    return may_swap ? poold_release_plain_(pool, handle, site, id) : POOLD_NEEDS_SWAP_;
}

POOLD_INLINE_ int poold_acquire_inline_(poold_pool *pool, poold_slot *out, int timeout_ms,
                                        poold_site *site)
{
    int step = poold_acquire_fast_(pool, out, site, 1);
    return POOLD_RARELY_(step) ? poold_acquire_v2(pool, out, timeout_ms, site, step) : 0;
}

POOLD_INLINE_ int poold_try_acquire_inline_(poold_pool *pool, poold_slot *out, poold_site *site)
{
    int step = poold_acquire_fast_(pool, out, site, 1);
    return POOLD_RARELY_(step) ? poold_try_acquire_v2(pool, out, site, step) : 0;
}

POOLD_INLINE_ int poold_release_inline_(poold_client *client, poold_handle handle, poold_site *site)
{
    int step = poold_release_fast_(client, handle, site, 1);
    return POOLD_RARELY_(step > 0) ? poold_release_v2(client, handle, site, step) : step;
}

#endif
