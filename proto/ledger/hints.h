/* Hints are a thread's private stack of the slots that it released lately, newest on top. A hint
 * may be wrong or lost, since the swap decides. So threads may even share a stack, and it wraps. */
#pragma once

#include "proto/ledger/ledger.h"

#define HINT_DEPTH 256

struct hints {
    _Alignas(64) _Atomic uint64_t handles[HINT_DEPTH]; /* as they were last issued */
    _Atomic uint32_t top;
    _Atomic uint32_t reference_cursor;
    _Atomic uint32_t cursor; /* where this thread's last search ended */
};

static inline void hints_push(struct hints *hints, uint64_t handle)
{
    uint32_t top = load_relaxed(&hints->top);
    store_relaxed(&hints->handles[top % HINT_DEPTH], handle);
    store_relaxed(&hints->top, top + 1);
}

static inline bool hints_pop(struct hints *hints, uint64_t *handle)
{
    uint32_t top = load_relaxed(&hints->top);
    if (top == 0)
        return false;
    store_relaxed(&hints->top, --top);
    *handle = load_relaxed(&hints->handles[top % HINT_DEPTH]);
    return true;
}
