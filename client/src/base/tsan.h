/* Tells ThreadSanitizer, if the program has it, of the order that it cannot see in this library's
 * atomics or in other processes. A slot may come back through any pool, client or peer, so all
 * calls share one point of order, as if the library had one lock. The fast paths are closed under
 * it. */
#pragma once

#include <stdbool.h>

bool tsan_is_present(void);
/* Call before giving anything up, and after the last access to it. */
void tsan_give(void);
/* Call after getting anything, and before the first access to it. */
void tsan_take(void);

bool tsan_begin_hiding(void);
void tsan_end_hiding(const bool *is_present);

/* Hides the rest of the block, in which the library fills something that it publishes with an
 * atomic. ThreadSanitizer would see its calls of memcpy(), mmap() and the like, but not that. */
#define TSAN_HIDE() \
    __attribute__((cleanup(tsan_end_hiding), unused)) bool tsan_hides_ = tsan_begin_hiding()
