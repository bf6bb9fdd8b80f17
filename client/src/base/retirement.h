/* Delays the freeing of what threads reach without a lock.
 *
 * A thing is *retired* once no new call can find it, but a call that has found it may still be
 * running. The fast paths do not say where they are, since that would slow them, and programs have
 * some compiled in. So it is freed at once only if no other living thread has used the library, and
 * otherwise after RETIREMENT_MS in which this process ran. A call that may wait, or run the
 * program's code, *pins* what it will use afterwards. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/base/list.h"

#define RETIREMENT_MS 5000

struct retirement {
    struct list node;
    _Atomic unsigned pins;
    int64_t since; /* by the clock of its `struct retired` */
};

/* What one client has retired. The catalog lock guards it. */
struct retired {
    struct list pools;
    struct list versions;
    int64_t clock_ms;          /* leaves out the time for which the process may have been stopped */
    _Atomic int64_t looked_at; /* by the client's coarse clock */
    _Atomic bool has_any;      /* or the daemon has yet to confirm a close */
};

/* `list` is one of those in `retired`. */
void retirement_begin(struct retired *retired, struct list *list, struct retirement *thing);
/* Call before a round of retirement_begin() and retirement_is_over(). */
void retired_advance_clock(struct retired *retired, int64_t now);
bool retirement_is_over(const struct retired *retired, struct retirement *thing);

static inline void retirement_pin(const struct retirement *thing)
{
    ((struct retirement *)thing)->pins++;
}

static inline void retirement_unpin(const struct retirement *thing)
{
    ((struct retirement *)thing)->pins--;
}
