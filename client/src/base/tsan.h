/* Tells ThreadSanitizer, if the program has it, of the order that it cannot see in this library's
 * atomics or in other processes. A slot may come back through any pool, client or peer, so all
 * calls share one point of order, as if the library had one lock. The fast paths are closed under
 * it. */
#pragma once

#include "client/src/base/mapping.h"

WEAK void __tsan_acquire(void *address);
WEAK void __tsan_release(void *address);
WEAK void AnnotateIgnoreWritesBegin(const char *file, int line);
WEAK void AnnotateIgnoreWritesEnd(const char *file, int line);

extern long tsan_order;

static inline bool tsan_is_present(void)
{
    return __tsan_acquire && __tsan_release && AnnotateIgnoreWritesBegin && AnnotateIgnoreWritesEnd;
}

/* Call before giving anything up, and after the last access to it. */
static inline void tsan_give(void)
{
    if (tsan_is_present())
        __tsan_release(&tsan_order);
}

/* Call after getting anything, and before the first access to it. */
static inline void tsan_take(void)
{
    if (tsan_is_present())
        __tsan_acquire(&tsan_order);
}

static inline bool tsan_begin_hiding(void)
{
    if (!tsan_is_present())
        return false;
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    return true;
}

static inline void tsan_end_hiding(const bool *is_hiding)
{
    if (*is_hiding)
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

/* Hides the rest of the block, in which the library fills something that it publishes with an
 * atomic. ThreadSanitizer would see its calls of memcpy(), mmap() and the like, but not that. */
#define TSAN_HIDE() \
    __attribute__((cleanup(tsan_end_hiding), unused)) bool tsan_hides_ = tsan_begin_hiding()
